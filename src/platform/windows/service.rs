//! The runner as a Windows service.

use std::ffi::OsString;
use std::io;
use std::sync::{Mutex, mpsc};
use std::time::{Duration, Instant};

use tokio::sync::Notify;
use windows_service::service::{
    ServiceAccess, ServiceAction, ServiceActionType, ServiceControl, ServiceControlAccept, ServiceErrorControl,
    ServiceExitCode, ServiceFailureActions, ServiceFailureResetPeriod, ServiceInfo, ServiceStartType, ServiceState,
    ServiceStatus, ServiceType,
};
use windows_service::service_control_handler::{self, ServiceControlHandlerResult};
use windows_service::service_manager::{ServiceManager, ServiceManagerAccess};
use windows_service::{define_windows_service, service_dispatcher};

const RESTART_AFTER: Duration = Duration::from_secs(5);
/// How long `uninstall` waits for it to stop.
const PATIENCE: Duration = Duration::from_secs(120);

/// Windows has asked the service to stop.
pub(super) static STOP: Notify = Notify::const_new();
static EVENTS: Mutex<Option<(mpsc::Sender<ServiceEvent>, mpsc::Receiver<ServiceEvent>)>> = Mutex::new(None);

enum ServiceEvent {
    AskedToStop,
    /// With the exit status.
    Ended(u8),
}

fn plain(error: windows_service::Error) -> io::Error {
    match error {
        windows_service::Error::Winapi(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            io::Error::new(error.kind(), format!("{error}; run this as an administrator"))
        }
        windows_service::Error::Winapi(error) => error,
        other => io::Error::other(other.to_string()),
    }
}

/// It starts with Windows, and again after any failure.
pub fn install(name: &str, arguments: Vec<OsString>) -> io::Result<()> {
    let manager = ServiceManager::local_computer(None::<&str>, ServiceManagerAccess::CREATE_SERVICE).map_err(plain)?;
    let settings = ServiceInfo {
        name: name.into(),
        display_name: name.into(),
        service_type: ServiceType::OWN_PROCESS,
        start_type: ServiceStartType::AutoStart,
        error_control: ServiceErrorControl::Normal,
        executable_path: std::env::current_exe()?,
        launch_arguments: arguments,
        dependencies: Vec::new(),
        account_name: None,
        account_password: None,
    };
    let service =
        manager.create_service(&settings, ServiceAccess::CHANGE_CONFIG | ServiceAccess::START).map_err(plain)?;
    service.set_description(env!("CARGO_PKG_DESCRIPTION")).map_err(plain)?;
    let restart = ServiceAction { action_type: ServiceActionType::Restart, delay: RESTART_AFTER };
    let after_failure = ServiceFailureActions {
        reset_period: ServiceFailureResetPeriod::Never,
        reboot_msg: None,
        command: None,
        actions: Some(vec![restart]),
    };
    service.update_failure_actions(after_failure).map_err(plain)
}

/// Stops it first, in order.
pub fn uninstall(name: &str) -> io::Result<()> {
    let manager = ServiceManager::local_computer(None::<&str>, ServiceManagerAccess::CONNECT).map_err(plain)?;
    let service = manager
        .open_service(name, ServiceAccess::QUERY_STATUS | ServiceAccess::STOP | ServiceAccess::DELETE)
        .map_err(plain)?;
    let began = Instant::now();
    loop {
        match service.query_status().map_err(plain)?.current_state {
            ServiceState::Stopped => return service.delete().map_err(plain),
            _ if began.elapsed() > PATIENCE => return Err(io::Error::other("it has not stopped yet; try again later")),
            ServiceState::Running => service.stop().map(drop).map_err(plain)?,
            _ => std::thread::sleep(Duration::from_millis(100)),
        }
    }
}

define_windows_service!(service_entry, report_states);

/// Runs on a thread of Windows's, for as long as the service does.
fn report_states(arguments: Vec<OsString>) {
    let Some((sender, events)) = EVENTS.lock().expect("no panic under the lock").take() else { return };
    let on_control = move |control| match control {
        ServiceControl::Stop | ServiceControl::Shutdown => {
            sender.send(ServiceEvent::AskedToStop).ok();
            ServiceControlHandlerResult::NoError
        }
        ServiceControl::Interrogate => ServiceControlHandlerResult::NoError,
        _ => ServiceControlHandlerResult::NotImplemented,
    };
    let Ok(handle) = service_control_handler::register(arguments.first().cloned().unwrap_or_default(), on_control)
    else {
        return;
    };
    let mut status = ServiceStatus {
        service_type: ServiceType::OWN_PROCESS,
        current_state: ServiceState::Running,
        controls_accepted: ServiceControlAccept::STOP | ServiceControlAccept::SHUTDOWN,
        exit_code: ServiceExitCode::NO_ERROR,
        checkpoint: 0,
        wait_hint: Duration::ZERO,
        process_id: None,
    };
    while handle.set_service_status(status.clone()).is_ok() && status.current_state != ServiceState::Stopped {
        let is_stopping = status.current_state == ServiceState::StopPending;
        match events.recv_timeout(if is_stopping { Duration::from_secs(1) } else { Duration::MAX }) {
            Ok(ServiceEvent::AskedToStop) => {
                STOP.notify_one();
                (status.current_state, status.wait_hint) = (ServiceState::StopPending, Duration::from_secs(10));
                status.controls_accepted = ServiceControlAccept::empty();
            }
            Ok(ServiceEvent::Ended(exit)) => {
                (status.current_state, status.checkpoint) = (ServiceState::Stopped, 0);
                status.exit_code =
                    if exit == 0 { ServiceExitCode::NO_ERROR } else { ServiceExitCode::ServiceSpecific(exit.into()) };
            }
            // Windows goes on waiting for as long as this number grows.
            Err(_) => status.checkpoint += 1,
        }
    }
}

/// Does `work`, which gives an exit status, as the service that Windows has started this process for.
pub async fn serve(name: String, work: impl Future<Output = u8>) -> io::Result<()> {
    let (sender, events) = mpsc::channel();
    *EVENTS.lock().expect("no panic under the lock") = Some((sender.clone(), events));
    let mut dispatching =
        tokio::task::spawn_blocking(move || service_dispatcher::start(name, service_entry).map_err(plain));
    tokio::select! {
        exit = work => drop(sender.send(ServiceEvent::Ended(exit))),
        ended = &mut dispatching => return ended?,
    }
    dispatching.await?
}
