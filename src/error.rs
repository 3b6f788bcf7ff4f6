//! The one error type: a sentence for the user, or something that a caller may want to act on.

use std::fmt::Display;
use std::path::Path;

/// Its text is a sentence for the user.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Names the file, the cause and, where there is one, the next step.
    #[error("{0}")]
    Message(String),
    #[error("Cancelled.")]
    Cancelled,
    /// The engine makes room and tries again.
    #[error("The GPU is out of memory. Close other programs that use it, or lower --gpu-layers.")]
    OutOfVram,
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub(crate) fn new(text: impl Into<String>) -> Self {
        Self::Message(text.into())
    }
}

/// Returns early with a formatted [`Error::Message`].
macro_rules! bail {
    ($($text:tt)*) => {
        return Err($crate::error::Error::Message(format!($($text)*)))
    };
}
pub(crate) use bail;

pub trait InFile<T> {
    /// Puts the file's name in front of the error. What a caller may act on stays as it is.
    fn in_file(self, path: &Path) -> Result<T>;
}

impl<T, E: Display + 'static> InFile<T> for Result<T, E> {
    fn in_file(self, path: &Path) -> Result<T> {
        self.map_err(|cause| match (&cause as &dyn std::any::Any).downcast_ref() {
            Some(kept @ (Error::Cancelled | Error::OutOfVram)) => kept.clone(),
            _ => Error::Message(format!("{}: {cause}", path.display())),
        })
    }
}
