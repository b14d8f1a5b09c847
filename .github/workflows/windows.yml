name: Windows

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  build-and-test:
    runs-on: windows-latest
    timeout-minutes: 60
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - name: Build
        run: |
          rustup update stable
          cargo build --locked --release --features odbc
          gcc -municode -o target/peer.exe tests/windows/peer.c
      - name: Start the runner's own PostgreSQL
        shell: pwsh
        run: |
          $service = Get-Service 'postgresql*'
          Set-Service $service.Name -StartupType Manual
          Start-Service $service.Name
          Add-Content $env:GITHUB_PATH $env:PGBIN
      - name: Test
        env:
          ROWCALL_EXE: ${{ github.workspace }}\target\release\rowcall.exe
          ROWCALL_TEST_PEER: ${{ github.workspace }}\target\peer.exe
          ROWCALL_TEST_POSTGRES: postgres://postgres:root@127.0.0.1:5432
        run: python tests/windows/test_windows.py -v AnyServer WithPostgres
      - name: Pack
        run: python scripts/dev/zip.py target/release/rowcall.exe
      - uses: actions/upload-artifact@v4
        with:
          name: rowcall-windows
          path: target/rowcall-*.zip
