"""Sets up and reads stores of files, with other clients than rowcall's.

lake.py create s3|az URL         makes the bucket or the container `lake`
lake.py fetch s3|az URL FOLDER   downloads what is new in it
lake.py rows FOLDER              prints each row of each Parquet file there as a line of JSON: its file, and each value
                                 with its type, as DuckDB spells them. Bytes are in hexadecimal.
lake.py query SQL                prints DuckDB's result as JSON, with each value as text
"""

import base64
import json
import sys
from pathlib import Path

SECRET = "secret-of-the-store"
action, *arguments = sys.argv[1:]


def on_s3(url, folder=None):
    import boto3

    keys = {"aws_access_key_id": "admin", "aws_secret_access_key": SECRET}
    client = boto3.client("s3", endpoint_url=url, region_name="us-east-1", **keys)
    if folder is None:
        return client.create_bucket(Bucket="lake")
    for page in client.get_paginator("list_objects_v2").paginate(Bucket="lake"):
        for name in (entry["Key"] for entry in page.get("Contents", [])):
            keep(Path(folder, name), lambda name=name: client.get_object(Bucket="lake", Key=name)["Body"].read())


def on_azure(url, folder=None):
    from azure.storage.blob import ContainerClient

    client = ContainerClient(
        url, "lake", {"account_name": "shop", "account_key": base64.b64encode(SECRET.encode()).decode()}
    )
    if folder is None:
        return client.create_container()
    for name in client.list_blob_names():
        keep(Path(folder, name), lambda name=name: client.download_blob(name).readall())


def keep(path, download):
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(download())


def duck():
    import duckdb

    connection = duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False})
    connection.execute("SET TimeZone = 'UTC'")
    return connection


def as_text(relation):
    def spelt(place, kind):
        return f"hex(#{place})" if str(kind) == "BLOB" else f"CAST(#{place} AS VARCHAR)"

    return relation.project(", ".join(spelt(place, kind) for place, kind in enumerate(relation.types, 1))).fetchall()


if action == "rows":
    connection = duck()
    for path in sorted(Path(arguments[0]).rglob("*.parquet")):
        relation = connection.read_parquet(str(path), hive_partitioning=False)
        types = dict(zip(relation.columns, map(str, relation.types)))
        for row in as_text(relation):
            file = str(path.relative_to(arguments[0]))
            print(json.dumps({"file": file, "types": types, "values": dict(zip(relation.columns, row))}))
elif action == "query":
    print(json.dumps(as_text(duck().sql(arguments[0]))))
else:
    {"s3": on_s3, "az": on_azure}[arguments[0]](*arguments[1:])
