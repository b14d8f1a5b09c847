//! The process's one JVM, its class loaders, and Java's exceptions.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Mutex, OnceLock};

use jni::objects::{GlobalRef, JObject, JString, JValue};
use jni::{InitArgsBuilder, JNIEnv, JavaVM};

use crate::db::bridge::DriverError;
use crate::db::with_causes;

pub type JavaResult<T> = jni::errors::Result<T>;

/// `-Xrs` leaves the signals to rowcall. The others keep a JVM small that only runs a driver.
const OPTIONS: [&str; 6] = [
    "-Xrs",
    "-XX:+IgnoreUnrecognizedVMOptions",
    "-XX:+UseSerialGC",
    "-Xms32m",
    "-XX:MaxNewSize=16m",
    "-XX:TieredStopAtLevel=1",
];

/// This thread's way into the JVM, which is started if it does not run.
pub fn attach() -> Result<JNIEnv<'static>, DriverError> {
    static JVM: OnceLock<Result<JavaVM, String>> = OnceLock::new();
    let started = JVM.get_or_init(|| {
        let arguments = OPTIONS.into_iter().fold(InitArgsBuilder::new(), InitArgsBuilder::option).build();
        let jvm = JavaVM::new(arguments.map_err(|error| error.to_string())?).map_err(|error| with_causes(&error))?;
        let silenced = jvm.attach_current_thread_permanently().and_then(|mut env| silence(&mut env));
        silenced.map(|()| jvm).map_err(|error| with_causes(&error))
    });
    let jvm = started.as_ref().map_err(|cause| {
        DriverError::setup(format!(
            "JDBC needs a JVM, and none could be started ({cause}); install one, such as Debian's default-jre-headless, or set JAVA_HOME, and restart rowcall"
        ))
    })?;
    jvm.attach_current_thread_permanently().map_err(|error| DriverError::other(error.to_string()))
}

/// Drivers print URLs with their passwords, and errors with their rows' values.
fn silence(env: &mut JNIEnv) -> JavaResult<()> {
    let path = env.new_string(crate::platform::NULL_DEVICE)?;
    let nowhere = env.new_object("java/io/PrintStream", "(Ljava/lang/String;)V", &[(&path).into()])?;
    for setter in ["setOut", "setErr"] {
        env.call_static_method("java/lang/System", setter, "(Ljava/io/PrintStream;)V", &[(&nowhere).into()])?;
    }
    Ok(())
}

/// Runs `work` with references of its own, and takes any exception that it leaves.
pub fn guarded<T>(env: &mut JNIEnv, work: impl FnOnce(&mut JNIEnv) -> JavaResult<T>) -> Result<T, DriverError> {
    env.with_local_frame(64, work).map_err(|error| {
        let taken = env.with_local_frame(16, exception);
        env.exception_clear().ok();
        taken.unwrap_or_else(|_| DriverError::other(error.to_string()))
    })
}

fn exception(env: &mut JNIEnv) -> JavaResult<DriverError> {
    let thrown = env.exception_occurred()?;
    env.exception_clear()?;
    if thrown.is_null() || !env.is_instance_of(&thrown, "java/sql/SQLException")? {
        return Ok(DriverError::other(text(env, &thrown, "toString")?));
    }
    let code = env.call_method(&thrown, "getErrorCode", "()I", &[])?.i()?;
    Ok(DriverError {
        state: text(env, &thrown, "getSQLState")?,
        code,
        message: text(env, &thrown, "getMessage")?,
        fault: None,
    })
}

/// Calls a method that takes nothing and returns a string. Null is empty.
pub fn text(env: &mut JNIEnv, object: &JObject, method: &str) -> JavaResult<String> {
    let string = env.call_method(object, method, "()Ljava/lang/String;", &[])?.l()?;
    Ok(owned(env, string)?.unwrap_or_default())
}

pub fn owned(env: &mut JNIEnv, string: JObject) -> JavaResult<Option<String>> {
    let string = env.auto_local(JString::from(string));
    (!string.is_null()).then(|| env.get_string(&string).map(String::from)).transpose()
}

/// The class loader of `classpath`, which becomes this thread's. Connections with the same jars
/// share one, as an embedded engine can be booted only once.
pub fn loader(env: &mut JNIEnv, classpath: &[PathBuf]) -> Result<GlobalRef, DriverError> {
    static LOADERS: Mutex<BTreeMap<Vec<PathBuf>, GlobalRef>> = Mutex::new(BTreeMap::new());
    let jars = jars(classpath)?;
    let mut loaders = LOADERS.lock().expect("no panic under the lock");
    guarded(env, |env| {
        let loader = loaders.get(&jars).cloned().map_or_else(|| new_loader(env, &jars), Ok)?;
        loaders.insert(jars, loader.clone());
        let thread = env.call_static_method("java/lang/Thread", "currentThread", "()Ljava/lang/Thread;", &[])?.l()?;
        env.call_method(thread, "setContextClassLoader", "(Ljava/lang/ClassLoader;)V", &[(&loader).into()])?;
        Ok(loader)
    })
}

fn jars(classpath: &[PathBuf]) -> Result<Vec<PathBuf>, DriverError> {
    let mut jars = Vec::new();
    for entry in classpath {
        let unread = |error| {
            DriverError::setup(format!(
                "cannot read {}: {error}; name the driver's jar in `classpath`",
                entry.display()
            ))
        };
        match entry.parent().filter(|_| entry.ends_with("*")) {
            Some(folder) => {
                let files = folder.read_dir().map_err(unread)?.flatten().map(|file| file.path());
                jars.extend(
                    files
                        .filter(|path| path.extension().is_some_and(|end| end == "jar"))
                        .collect::<std::collections::BTreeSet<_>>(),
                );
            }
            None => jars.push(std::fs::File::open(entry).map(|_| entry.clone()).map_err(unread)?),
        }
    }
    Ok(jars)
}

fn new_loader(env: &mut JNIEnv, jars: &[PathBuf]) -> JavaResult<GlobalRef> {
    let urls = env.new_object_array(jars.len() as i32, "java/net/URL", JObject::null())?;
    for (place, jar) in (0..).zip(jars) {
        let path = env.new_string(jar.to_string_lossy())?;
        let file = env.new_object("java/io/File", "(Ljava/lang/String;)V", &[(&path).into()])?;
        let uri = env.call_method(file, "toURI", "()Ljava/net/URI;", &[])?.l()?;
        let url = env.call_method(uri, "toURL", "()Ljava/net/URL;", &[])?.l()?;
        env.set_object_array_element(&urls, place, url)?;
    }
    let loader = env.new_object("java/net/URLClassLoader", "([Ljava/net/URL;)V", &[JValue::from(&urls)])?;
    env.new_global_ref(loader)
}
