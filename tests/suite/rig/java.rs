//! H2, HSQLDB and Derby: their servers on loopback and the application's connection, in a JVM
//! inside the tests.

use std::process::Command;
use std::sync::LazyLock;

use jni::objects::{GlobalRef, JObject, JString, JValue};
use jni::{InitArgsBuilder, JNIEnv, JavaVM};

use super::{Engine, Rows, free_port, given, repository, until};

type Java<T> = jni::errors::Result<T>;

pub const JARS: &str = "/usr/share/java";
pub const USER: &str = "SA";
pub const PASSWORD: &str = "secret";

static JVM: LazyLock<JavaVM> = LazyLock::new(|| {
    let jars = ["h2", "hsqldb", "derby", "derbynet", "derbyclient"].map(|name| format!("{JARS}/{name}.jar"));
    let classpath = format!(
        "-Djava.class.path={}",
        jars.into_iter().chain(given::setting("CLASSPATH")).collect::<Vec<_>>().join(":")
    );
    let options = [
        &classpath,
        "-Xrs",
        "-XX:+UseSerialGC",
        "-XX:TieredStopAtLevel=1",
        "-Dh2.bindAddress=127.0.0.1",
        "-Dderby.stream.error.file=/dev/null",
        "-Dderby.locks.waitTimeout=4",
        "-Dderby.locks.deadlockTimeout=1",
    ];
    JavaVM::new(options.into_iter().fold(InitArgsBuilder::new(), InitArgsBuilder::option).build().unwrap()).unwrap()
});

/// The jar of the driver that plays the vendors'.
pub static MIMIC: LazyLock<String> = LazyLock::new(|| {
    let folder = format!("{}/mimic", env!("CARGO_TARGET_TMPDIR"));
    let (jar, source) = (format!("{folder}.jar"), repository("tests/peers/Mimic.java"));
    let run = |command: &mut Command| assert!(command.status().expect("a JDK is installed").success());
    run(Command::new("javac")
        .args(["-encoding", "UTF-8", "-cp", &format!("{JARS}/h2.jar"), "-d", &folder])
        .arg(source));
    run(Command::new("jar").args(["cf", &jar, "-C", &folder, "."]));
    jar
});

fn java<T>(work: impl FnOnce(&mut JNIEnv) -> Java<T>) -> Result<T, String> {
    let mut env = JVM.attach_current_thread_permanently().unwrap();
    env.with_local_frame(64, work).map_err(|error| {
        let thrown = env.exception_occurred().unwrap();
        env.exception_clear().unwrap();
        let said =
            env.call_method(thrown, "toString", "()Ljava/lang/String;", &[]).and_then(|said| text(&mut env, said.l()?));
        said.ok().flatten().unwrap_or(error.to_string())
    })
}

fn text(env: &mut JNIEnv, string: JObject) -> Java<Option<String>> {
    let string = env.auto_local(JString::from(string));
    (!string.is_null()).then(|| env.get_string(&string).map(String::from)).transpose()
}

/// Starts a server, and returns its port.
fn serve(start: impl FnOnce(&mut JNIEnv, u16) -> Java<()>) -> u16 {
    let port = free_port();
    java(|env| start(env, port)).unwrap();
    until("the server listens", || std::net::TcpStream::connect(("127.0.0.1", port)).is_ok());
    port
}

static H2: LazyLock<u16> = LazyLock::new(|| {
    serve(|env, port| {
        let arguments = env.new_object_array(4, "java/lang/String", JObject::null())?;
        for (place, word) in (0..).zip(["-tcpPort", &port.to_string(), "-ifNotExists", "-tcpDaemon"]) {
            env.set_object_array_element(&arguments, place, env.new_string(word)?)?;
        }
        let create = "([Ljava/lang/String;)Lorg/h2/tools/Server;";
        let server =
            env.call_static_method("org/h2/tools/Server", "createTcpServer", create, &[(&arguments).into()])?.l()?;
        env.call_method(server, "start", "()Lorg/h2/tools/Server;", &[]).map(drop)
    })
});

static HSQLDB: LazyLock<u16> = LazyLock::new(|| {
    serve(|env, port| {
        let server = env.new_object("org/hsqldb/server/Server", "()V", &[])?;
        for method in ["setLogWriter", "setErrWriter"] {
            env.call_method(&server, method, "(Ljava/io/PrintWriter;)V", &[(&JObject::null()).into()])?;
        }
        let settings =
            format!("address=127.0.0.1;port={port};remote_open=true;maxdatabases=1000;silent=true;no_system_exit=true");
        let settings = env.new_string(settings)?;
        env.call_method(&server, "putPropertiesFromString", "(Ljava/lang/String;)V", &[(&settings).into()])?;
        env.call_method(&server, "start", "()I", &[]).map(drop)
    })
});

static DERBY: LazyLock<u16> = LazyLock::new(|| {
    serve(|env, port| {
        let address = env
            .call_static_method("java/net/InetAddress", "getLoopbackAddress", "()Ljava/net/InetAddress;", &[])?
            .l()?;
        let arguments = [(&address).into(), JValue::Int(port.into())];
        let server =
            env.new_object("org/apache/derby/drda/NetworkServerControl", "(Ljava/net/InetAddress;I)V", &arguments)?;
        env.call_method(server, "start", "(Ljava/io/PrintWriter;)V", &[(&JObject::null()).into()]).map(drop)
    })
});

/// The URL of a database in memory, which its first connection creates.
pub fn url(engine: Engine, name: &str) -> String {
    let h2 = |mode| format!("jdbc:h2:tcp://127.0.0.1:{}/mem:{name};DB_CLOSE_DELAY=-1;MODE={mode}", *H2);
    match engine {
        Engine::Hsqldb => {
            let url = format!("jdbc:hsqldb:hsql://127.0.0.1:{}/{name};mem:{name}", *HSQLDB);
            Connection::with(&url, "").unwrap().sql(&format!("SET PASSWORD '{PASSWORD}'")).unwrap();
            url
        }
        Engine::Derby => format!("jdbc:derby://127.0.0.1:{}/memory:{name};create=true", *DERBY),
        Engine::H2AsSqlServer | Engine::H2AsAccess => h2("MSSQLServer"),
        Engine::H2AsOracle => h2("Oracle"),
        Engine::H2AsDb2 => h2("DB2"),
        _ => h2("Regular"),
    }
}

pub struct Connection(GlobalRef);

impl Connection {
    pub fn open(url: &str) -> Result<Self, String> {
        Self::with(url, PASSWORD)
    }

    fn with(url: &str, password: &str) -> Result<Self, String> {
        java(|env| {
            // The drivers are looked for by this thread's class loader, and a native thread has none.
            let loader = env
                .call_static_method("java/lang/ClassLoader", "getSystemClassLoader", "()Ljava/lang/ClassLoader;", &[])?
                .l()?;
            let thread =
                env.call_static_method("java/lang/Thread", "currentThread", "()Ljava/lang/Thread;", &[])?.l()?;
            env.call_method(thread, "setContextClassLoader", "(Ljava/lang/ClassLoader;)V", &[(&loader).into()])?;
            let login = env.new_object("java/util/Properties", "()V", &[])?;
            for (name, usual) in [("user", USER), ("password", password)] {
                let value = if given::is_at(url) { given::setting(&name.to_uppercase()) } else { Some(usual.into()) };
                let Some(value) = value else { continue };
                let [name, value] = [name, &value].map(|text| env.new_string(text).unwrap());
                let put = "(Ljava/lang/Object;Ljava/lang/Object;)Ljava/lang/Object;";
                env.call_method(&login, "put", put, &[(&name).into(), (&value).into()])?;
            }
            let (url, connect) =
                (env.new_string(url)?, "(Ljava/lang/String;Ljava/util/Properties;)Ljava/sql/Connection;");
            let arguments = [(&url).into(), (&login).into()];
            let connection =
                env.call_static_method("java/sql/DriverManager", "getConnection", connect, &arguments)?.l()?;
            env.new_global_ref(connection).map(Self)
        })
    }

    pub fn sql(&self, sql: &str) -> Result<Rows, String> {
        java(|env| {
            if ["BEGIN", "COMMIT"].contains(&sql) {
                return env
                    .call_method(&self.0, "setAutoCommit", "(Z)V", &[(sql == "COMMIT").into()])
                    .map(|_| Vec::new());
            }
            let (statement, sql) = (
                env.call_method(&self.0, "createStatement", "()Ljava/sql/Statement;", &[])?.l()?,
                env.new_string(sql)?,
            );
            let mut rows = Rows::new();
            if env.call_method(&statement, "execute", "(Ljava/lang/String;)Z", &[(&sql).into()])?.z()? {
                let result = env.call_method(&statement, "getResultSet", "()Ljava/sql/ResultSet;", &[])?.l()?;
                let about = env.call_method(&result, "getMetaData", "()Ljava/sql/ResultSetMetaData;", &[])?.l()?;
                let count = env.call_method(about, "getColumnCount", "()I", &[])?.i()?;
                while env.call_method(&result, "next", "()Z", &[])?.z()? {
                    let cell = |place: i32| {
                        let string =
                            env.call_method(&result, "getString", "(I)Ljava/lang/String;", &[place.into()])?.l()?;
                        text(env, string)
                    };
                    rows.push((1..=count).map(cell).collect::<Java<_>>()?);
                }
            }
            env.call_method(statement, "close", "()V", &[]).map(|_| rows)
        })
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        for method in ["rollback", "close"] {
            java(|env| env.call_method(&self.0, method, "()V", &[]).map(drop)).ok();
        }
    }
}
