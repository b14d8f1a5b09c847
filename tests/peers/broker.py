"""Sets up and reads a broker, with other clients than rowcall's.

broker.py declare URL TOPIC   makes something that keeps the topic's messages on disk
broker.py fleeting URL TOPIC  the same, in memory only
broker.py block URL TOPIC     on Redis, puts something else than a stream under that name
broker.py unheard URL TOPIC   on NATS, makes a stream with interest retention and no consumer
broker.py demote URL -        on Redis, makes the server a replica
broker.py read URL TOPIC      prints each message as a line of JSON, and leaves it there
broker.py entries URL -       on Redis, prints each key with its value and its milliseconds to live, as one JSON object
broker.py flush URL -         on Redis, deletes every key
"""

import base64
import json
import socket
import sys
from urllib.parse import unquote, urlsplit

action, url, topic = sys.argv[1:]


def show(headers, body):
    print(
        json.dumps({name.removeprefix("rowcall-"): value for name, value in headers.items()} | {"body": body.decode()})
    )


def on_amqp():
    import pika

    channel = pika.BlockingConnection(pika.URLParameters(url)).channel()
    if action != "read":
        channel.queue_declare(topic, durable=action == "declare")
        channel.queue_bind(topic, "amq.topic", topic)
        return
    count = channel.queue_declare(topic, passive=True).method.message_count
    for _, (_, properties, body) in zip(range(count), channel.consume(topic)):
        assert properties.delivery_mode == 2 and properties.message_id == properties.headers["rowcall-id"]
        show(properties.headers, body)
    channel.connection.close()


def on_nats():
    address = urlsplit(url)
    line = socket.create_connection((address.hostname, address.port)).makefile("rwb")
    sign_in = json.dumps({"user": address.username, "pass": address.password, "verbose": False})
    line.write(f"CONNECT {sign_in}\r\nSUB answers 1\r\n".encode())

    def ask(subject, request):
        request = json.dumps(request)
        line.write(f"PUB $JS.API.STREAM.{subject} answers {len(request)}\r\n{request}\r\n".encode())
        line.flush()
        while not line.readline().startswith(b"MSG"):
            pass
        answer = json.loads(line.readline())
        assert "error" not in answer, answer
        return answer

    stream = topic.encode().hex()
    if action != "read":
        storage = "memory" if action == "fleeting" else "file"
        retention = "interest" if action == "unheard" else "limits"
        ask(f"CREATE.{stream}", {"name": stream, "subjects": [topic], "storage": storage, "retention": retention})
        return
    for number in range(ask(f"INFO.{stream}", {})["state"]["messages"]):
        message = ask(f"MSG.GET.{stream}", {"seq": number + 1})["message"]
        headers = (header.split(":", 1) for header in base64.b64decode(message["hdrs"]).decode().splitlines()[1:-1])
        show({name: unquote(value.strip()) for name, value in headers}, base64.b64decode(message["data"]))


def on_redis():
    import redis

    server = redis.Redis.from_url(url)
    if action == "declare":
        server.delete(topic)
    if action == "flush":
        server.flushall()
    if action == "entries":
        found = {key.decode(): (server.get(key), server.pttl(key)) for key in server.scan_iter()}
        print(json.dumps({key: [value.decode(), ttl] for key, (value, ttl) in found.items() if value is not None}))
    if action == "demote":
        server.execute_command("REPLICAOF", "127.0.0.1", urlsplit(url).port)
    if action == "block":
        server.set(topic, "no stream")
    if action == "fleeting":
        server.config_set("appendonly", "no")
    for _, fields in server.xrange(topic) if action == "read" else []:
        body = fields.pop(b"body")
        show({name.decode(): value.decode() for name, value in fields.items()}, body)


{"amqp": on_amqp, "nats": on_nats, "redis": on_redis}[urlsplit(url).scheme]()
