//! Ends the scripts of a runner that dies. Each is in a job object, which Windows ends when the runner's handle closes.

use std::io;
use std::os::windows::io::{AsRawHandle, FromRawHandle, OwnedHandle};
use std::path::Path;
use std::ptr::null;

use tokio::process::{Child, Command};
use windows_sys::Win32::Foundation::HANDLE;
use windows_sys::Win32::System::JobObjects::{
    AssignProcessToJobObject, CreateJobObjectW, JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE,
    JOBOBJECT_EXTENDED_LIMIT_INFORMATION, JobObjectExtendedLimitInformation, SetInformationJobObject,
    TerminateJobObject,
};
use windows_sys::Win32::System::Threading::{CREATE_NEW_PROCESS_GROUP, CREATE_SUSPENDED};

use super::succeeded;

#[link(name = "ntdll")]
unsafe extern "system" {
    /// The standard library does not hand out the new process's thread.
    fn NtResumeProcess(process: HANDLE) -> i32;
}

/// A script with all that it starts. Dropped while the script runs, it ends them.
pub struct ProcessGroup {
    pub leader: Child,
    job: OwnedHandle,
}

fn set_limits(job: &OwnedHandle, flags: u32) -> io::Result<()> {
    let mut limits = JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
    limits.BasicLimitInformation.LimitFlags = flags;
    let (class, size) = (JobObjectExtendedLimitInformation, size_of_val(&limits) as u32);
    succeeded(unsafe { SetInformationJobObject(job.as_raw_handle(), class, (&raw const limits).cast(), size) })
}

impl ProcessGroup {
    /// The script runs only once it is in the job. In a group of its own, it does not get the runner's Ctrl+C.
    pub fn spawn(mut command: Command, _firing: &str, _folder: Option<&Path>) -> io::Result<Self> {
        let job = unsafe { CreateJobObjectW(null(), null()) };
        succeeded((!job.is_null()).into())?;
        let job = unsafe { OwnedHandle::from_raw_handle(job) };
        set_limits(&job, JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE)?;
        let leader = command.creation_flags(CREATE_SUSPENDED | CREATE_NEW_PROCESS_GROUP).kill_on_drop(true).spawn()?;
        let process = leader.raw_handle().expect("it has not been waited for");
        succeeded(unsafe { AssignProcessToJobObject(job.as_raw_handle(), process) })?;
        match unsafe { NtResumeProcess(process) } {
            0 => Ok(Self { leader, job }),
            status => Err(io::Error::other(format!("Windows did not let it run (status {status:#x})"))),
        }
    }

    /// At once, as Windows has no way to ask a process to end.
    pub async fn end(&mut self) {
        unsafe { TerminateJobObject(self.job.as_raw_handle(), 1) };
        self.leader.wait().await.ok();
    }
}

impl Drop for ProcessGroup {
    /// What a script that has ended by itself leaves in the background stays.
    fn drop(&mut self) {
        if self.leader.id().is_none() {
            set_limits(&self.job, 0).ok();
        }
    }
}
