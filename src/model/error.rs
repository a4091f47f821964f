//! Failures, and the exit codes by which the NodeManager knows them.

use nix::errno::Errno;
use std::fmt::{self, Display};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Exit(pub u8);

impl Exit {
    pub const USAGE: Self = Self(1);
    pub const INVALID_COMMAND: Self = Self(3);
    pub const SOURCE_UNREADABLE: Self = Self(5);
    pub const IDENTITY: Self = Self(6);
    pub const EXEC: Self = Self(7);
    pub const SIGNAL: Self = Self(8);
    pub const NO_SUCH_GROUP: Self = Self(9);
    pub const SYSFS: Self = Self(18);
    pub const USER_DIR: Self = Self(20);
    pub const NO_PATH: Self = Self(21);
    pub const BINARY: Self = Self(22);
    pub const CONFIG: Self = Self(24);
    pub const SESSION: Self = Self(25);
    pub const PID_FILE: Self = Self(26);
    pub const CGROUP: Self = Self(27);
    pub const TRAFFIC: Self = Self(28);
    pub const DOCKER: Self = Self(29);
    pub const FEATURE_OFF: Self = Self(32);
    pub const SCRIPT_COPY: Self = Self(33);
    pub const TOKENS_COPY: Self = Self(34);
    pub const WORK_DIR: Self = Self(35);
    pub const LOG_DIR: Self = Self(36);
    pub const TMP_DIR: Self = Self(37);
    pub const CONTAINER_ID: Self = Self(43);
    pub const TERMINAL: Self = Self(44);
    pub const KEYSTORE_COPY: Self = Self(45);
    pub const TRUSTSTORE_COPY: Self = Self(46);
    pub const COMMAND_FILE: Self = Self(53);
    pub const RUNC_REQUEST: Self = Self(76);
    pub const RUNC: Self = Self(77);
    pub const RUNC_REAP: Self = Self(78);
    pub const OWN_PATH: Self = Self(80);
    pub const FAILURE: Self = Self(255);
}

/// Each failure that code tells apart has a variant. Nothing matches on a message's text.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Cause {
    #[error("{}", .0.desc())]
    System(Errno),
    /// A look-up of a user or group failed, as opposed to finding nothing.
    #[error("the name service failed: {}", .0.desc())]
    NameService(Errno),
    #[error("the container exited with status {0}")]
    ContainerExited(u8),
    #[error("the container exited with status {0}, reported as 1 since {0} marks the node unhealthy")]
    ReservedStatus(u8),
    #[error("the process group {0} has ended")]
    GroupEnded(i32),
    /// Explained to a person, and never examined by code.
    #[error("{0}")]
    Other(String),
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("{context}{cause}")]
pub struct Error {
    pub exit: Exit,
    pub cause: Cause,
    /// What was being done, outermost first, each followed by a colon.
    context: String,
}

impl Error {
    pub fn other(message: fmt::Arguments) -> Self {
        Cause::Other(message.to_string()).into()
    }

    fn during(self, action: &dyn Display) -> Self {
        Self { context: format!("{action}: {}", self.context), ..self }
    }

    pub fn exit(self, exit: Exit) -> Self {
        Self { exit, ..self }
    }

    pub fn is(&self, errno: Errno) -> bool {
        self.cause == Cause::System(errno)
    }

    /// An everyday outcome, such as a job's own failure, which syslog does not need.
    pub fn is_routine(&self) -> bool {
        matches!(self.cause, Cause::ContainerExited(_) | Cause::ReservedStatus(_) | Cause::GroupEnded(_))
    }
}

impl From<Cause> for Error {
    fn from(cause: Cause) -> Self {
        let exit = match cause {
            Cause::ContainerExited(status) => Exit(status),
            Cause::ReservedStatus(_) => Exit(1),
            Cause::GroupEnded(_) => Exit::NO_SUCH_GROUP,
            _ => Exit::FAILURE,
        };
        Self { exit, cause, context: String::new() }
    }
}

impl From<Errno> for Error {
    fn from(errno: Errno) -> Self {
        Cause::System(errno).into()
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        match error.raw_os_error() {
            Some(code) => Errno::from_raw(code).into(),
            None => Cause::Other(error.to_string()).into(),
        }
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Cause::Other(error.to_string()).into()
    }
}

/// Makes a container's status ours, except for two that would take the node out of service.
pub fn pass_on_status(status: u8) -> Result<()> {
    match Exit(status) {
        Exit(0) => Ok(()),
        Exit::BINARY | Exit::CONFIG => Err(Cause::ReservedStatus(status).into()),
        _ => Err(Cause::ContainerExited(status).into()),
    }
}

pub trait Context<T>: Sized {
    /// Puts what was being done in front of the cause.
    fn context<D: Display>(self, action: impl FnOnce() -> D) -> Result<T>;
    fn exit(self, exit: Exit) -> Result<T>;
    /// Turns one expected failure into `None`.
    fn unless(self, errno: Errno) -> Result<Option<T>>;

    fn if_exists(self) -> Result<Option<T>> {
        self.unless(Errno::ENOENT)
    }
}

impl<T, E: Into<Error>> Context<T> for Result<T, E> {
    fn context<D: Display>(self, action: impl FnOnce() -> D) -> Result<T> {
        self.map_err(|cause| cause.into().during(&action()))
    }

    fn exit(self, exit: Exit) -> Result<T> {
        self.map_err(|error| error.into().exit(exit))
    }

    fn unless(self, errno: Errno) -> Result<Option<T>> {
        match self.map_err(Into::into) {
            Err(error) if error.is(errno) => Ok(None),
            other => other.map(Some),
        }
    }
}

/// An [`Error`] with a formatted message and the general exit code.
#[macro_export]
macro_rules! error {
    ($($message:tt)+) => { $crate::model::error::Error::other(format_args!($($message)+)) };
}

#[macro_export]
macro_rules! bail {
    ($($message:tt)+) => { return Err($crate::error!($($message)+)) };
}

#[macro_export]
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        if !$condition {
            $crate::bail!($($message)+);
        }
    };
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn context_goes_in_front_and_keeps_the_cause() {
        let error = Err::<(), _>(Errno::EIO).context(|| "inner").context(|| "outer").unwrap_err();
        assert_eq!(error.to_string(), "outer: inner: I/O error");
        assert!(error.is(Errno::EIO));
    }

    #[test]
    fn failed_look_up_does_not_pass_for_a_missing_file() {
        assert!(Err::<(), _>(Cause::NameService(Errno::ENOENT)).if_exists().is_err());
    }

    #[test]
    fn no_status_of_a_container_marks_the_node_unhealthy() {
        let exits = [0, 7, 22, 24, 137].map(|status| pass_on_status(status).map_err(|error| error.exit.0));
        assert_eq!(exits, [Ok(()), Err(7), Err(1), Err(1), Err(137)]);
    }
}
