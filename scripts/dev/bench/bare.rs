//! What each destination takes from a client that does nothing else, and the servers that need a stand-in.
//!
//!     bare send URL COUNT CONCURRENCY   sends messages like rowcall's to the topic `t`, and awaits each confirmation
//!     bare serve http|kafka             prints its URL, and serves until it is ended

use std::error::Error;

use async_nats::jetstream::message::PublishMessage;
use futures_util::future::try_join_all;
use lapin::types::{AMQPValue, FieldTable};

type Done = Result<(), Box<dyn Error>>;

/// So many are unconfirmed at once.
const WAVE: usize = 4000;
const BODY: &[u8] = &[b'x'; 230];
const HEADERS: [(&str, &str); 4] = [
    ("rowcall-id", "00000000-0000-8000-8000-000000000000"),
    ("rowcall-key", "100000"),
    ("rowcall-event", "insert"),
    ("rowcall-table", "orders"),
];

async fn amqp(url: &str, count: usize) -> Done {
    let connection = lapin::Connection::connect(url, Default::default()).await?;
    let (channel, mut headers) = (connection.create_channel().await?, FieldTable::default());
    channel.confirm_select(Default::default()).await?;
    for (name, value) in HEADERS {
        headers.insert(name.into(), AMQPValue::LongString(value.into()));
    }
    let properties = lapin::BasicProperties::default().with_delivery_mode(2).with_headers(headers);
    let options = lapin::options::BasicPublishOptions { mandatory: true, immediate: false };
    for _ in 0..count / WAVE {
        let wave = (0..WAVE).map(|_| channel.basic_publish("".into(), "t".into(), options, BODY, properties.clone()));
        for confirm in try_join_all(wave).await? {
            assert!(confirm.await?.take_message().is_none());
        }
    }
    Ok(())
}

async fn nats(url: &str, count: usize) -> Done {
    let client =
        async_nats::ConnectOptions::with_user_and_password("admin".into(), "secret".into()).connect(url).await?;
    let streams = async_nats::jetstream::new(client);
    for _ in 0..count / WAVE {
        let mut wave = Vec::new();
        for _ in 0..WAVE {
            let message =
                HEADERS.iter().fold(PublishMessage::build(), |message, (name, value)| message.header(*name, *value));
            wave.push(streams.send_publish("t", message.payload(BODY.into())).await?);
        }
        for acknowledgement in wave {
            acknowledgement.await?;
        }
    }
    Ok(())
}

async fn redis(url: &str, count: usize) -> Done {
    let patient = redis::AsyncConnectionConfig::new().set_response_timeout(None);
    let mut connection = redis::Client::open(url)?.get_multiplexed_async_connection_with_config(&patient).await?;
    let mut wave = redis::pipe();
    for _ in 0..WAVE {
        wave.cmd("XADD").arg("t").arg("*").arg(&HEADERS).arg("body").arg(BODY);
    }
    for _ in 0..count / WAVE {
        wave.exec_async(&mut connection).await?;
    }
    Ok(())
}

async fn kafka(address: &str, count: usize) -> Done {
    use rdkafka::message::{Header, OwnedHeaders};
    use rdkafka::producer::{FutureProducer, FutureRecord};
    let mut config = rdkafka::ClientConfig::new();
    config.set("bootstrap.servers", address).set("enable.idempotence", "true").set("linger.ms", "1");
    let producer: FutureProducer = config.create()?;
    let queue = |number: usize| {
        let header =
            |headers: OwnedHeaders, (key, value): &(&str, &str)| headers.insert(Header { key, value: Some(*value) });
        let (key, headers) = (number.to_string(), HEADERS.iter().fold(OwnedHeaders::new(), header));
        producer.send_result(FutureRecord::to("t").key(&key).payload(BODY).headers(headers)).map_err(|(error, _)| error)
    };
    for _ in 0..count / WAVE {
        for delivery in (0..WAVE).map(queue).collect::<Result<Vec<_>, _>>()? {
            delivery.await?.map_err(|(error, _)| error)?;
        }
    }
    Ok(())
}

async fn http(url: &str, count: usize, concurrency: usize) -> Done {
    #[expect(deprecated, reason = "it is the provider that rowcall has")]
    rustls::crypto::ring::default_provider().install_default().ok();
    let client = reqwest::Client::builder().no_proxy().build()?;
    let one_by_one = async |_| {
        for _ in 0..count / concurrency {
            client.post(url).body(BODY).send().await?.error_for_status()?;
        }
        Ok::<_, reqwest::Error>(())
    };
    Ok(try_join_all((0..concurrency).map(one_by_one)).await.map(drop)?)
}

async fn serve(kind: &str) -> Done {
    if kind == "kafka" {
        let cluster = rdkafka::mocking::MockCluster::new(1)?;
        cluster.create_topic("t", 3, 1)?;
        println!("kafka://{}", cluster.bootstrap_servers());
        return std::future::pending().await;
    }
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    println!("http://{}/", listener.local_addr()?);
    Ok(axum::serve(listener, axum::Router::new().fallback(async |_: bytes::Bytes| ())).await?)
}

#[tokio::main]
async fn main() -> Done {
    let args = Vec::from_iter(std::env::args().skip(1));
    let [_, url, count, concurrency] = args.as_slice() else { return serve(&args[1]).await };
    match url.split_once("://").ok_or("no URL")? {
        ("amqp", _) => amqp(url, count.parse()?).await,
        ("nats", _) => nats(url, count.parse()?).await,
        ("redis", _) => redis(url, count.parse()?).await,
        ("kafka", address) => kafka(address, count.parse()?).await,
        _ => http(url, count.parse()?, concurrency.parse()?).await,
    }
}
