/* A script for the tests on Windows. It writes its files in the current folder.
 *
 *   peer record [ARGUMENT…]  appends its input to `got`, and its arguments to `arguments`, one on each line
 *   peer worker              appends each payload to `got`, and its process ID to `workers`
 *   peer beat                appends a byte to `beats` twenty times a second, for a minute
 */
#include <fcntl.h>
#include <io.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <windows.h>

static void keep_input(long bytes) {
    FILE *got = fopen("got", "ab");
    for (int byte; bytes-- != 0 && (byte = getchar()) != EOF;) fputc(byte, got);
    fclose(got);
}

static void append(const char *name, const char *text) {
    FILE *file = fopen(name, "ab");
    fputs(text, file);
    fclose(file);
}

static const char *field(const char *header, const char *name) {
    return strstr(header, name) + strlen(name);
}

/* It opens the pipe anew for each answer, as a batch file would. */
static int work(void) {
    static char header[65536];
    sprintf(header, "%lu\n", GetCurrentProcessId());
    append("workers", header);
    while (fgets(header, sizeof header, stdin)) {
        keep_input(atol(field(header, "\"payload_bytes\":")));
        FILE *answers = _wfopen(_wgetenv(L"ROWCALL_ANSWER"), L"wb");
        if (!answers) return 1;
        fprintf(answers, "{\"firing_id\": \"%.36s\", \"exit\": 0}\r\n", field(header, "\"firing_id\":\""));
        fclose(answers);
    }
    return 0;
}

int wmain(int count, wchar_t **arguments) {
    _setmode(0, _O_BINARY);
    if (!wcscmp(arguments[1], L"worker")) return work();
    for (int beat = 0; !wcscmp(arguments[1], L"beat") && beat < 1200; beat++) {
        append("beats", ".");
        Sleep(50);
    }
    for (int place = 2; place < count; place++) {
        char text[4096];
        WideCharToMultiByte(CP_UTF8, 0, arguments[place], -1, text, sizeof text, NULL, NULL);
        append("arguments", text);
        append("arguments", "\n");
    }
    keep_input(-1);
    return 0;
}
