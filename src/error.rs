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

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub exit: Exit,
    pub message: String,
    pub errno: Option<Errno>,
    /// An everyday outcome, such as a job's own failure, which syslog does not need.
    pub routine: bool,
}

impl Error {
    pub fn new(message: String) -> Self {
        Self { exit: Exit::FAILURE, message, errno: None, routine: false }
    }

    /// Cold, so that the code for failures lies apart from what every call runs.
    #[cold]
    #[inline(never)]
    pub fn formatted(message: fmt::Arguments) -> Self {
        Self::new(message.to_string())
    }

    #[cold]
    #[inline(never)]
    fn during(self, action: &dyn Display) -> Self {
        Self { message: format!("{action}: {self}"), ..self }
    }

    pub fn exit(self, exit: Exit) -> Self {
        Self { exit, ..self }
    }

    pub fn routine(self) -> Self {
        Self { routine: true, ..self }
    }

    pub fn is(&self, errno: Errno) -> bool {
        self.errno == Some(errno)
    }
}

impl From<Errno> for Error {
    #[cold]
    #[inline(never)]
    fn from(errno: Errno) -> Self {
        Self { errno: Some(errno), ..Self::new(errno.desc().to_owned()) }
    }
}

impl From<std::io::Error> for Error {
    #[cold]
    #[inline(never)]
    fn from(error: std::io::Error) -> Self {
        error.raw_os_error().map_or_else(|| Self::new(error.to_string()), |code| Errno::from_raw(code).into())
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
    ($($message:tt)+) => { $crate::error::Error::formatted(format_args!($($message)+)) };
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
