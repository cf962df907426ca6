//! How each platform spells a library's file name.
#![forbid(unsafe_code)]

use alloc::format;
use alloc::string::String;

/// A convention for the file names of shared libraries.
///
/// sograft loads only [`Platform::Linux`]'s libraries. The other spellings serve programs that
/// list, package or report a library for several platforms.
///
/// ```
/// use sograft::Platform;
///
/// assert_eq!(Platform::Linux.file_name("OpenCL"), "libOpenCL.so");
/// assert_eq!(Platform::Windows.file_name("OpenCL"), "OpenCL.dll");
/// assert_eq!(Platform::MacOs.file_name("OpenCL"), "libOpenCL.dylib");
///
/// assert_eq!(Platform::Linux.versioned_name("nvrtc", "12"), "libnvrtc.so.12");
/// assert_eq!(Platform::Windows.versioned_name("cudart64_", "12"), "cudart64_12.dll");
/// assert_eq!(Platform::MacOs.versioned_name("z", "1.3"), "libz.1.3.dylib");
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Platform {
    /// `libNAME.so` and `libNAME.so.VERSION`.
    Linux,
    /// `NAME.dll` and `NAMEVERSION.dll`.
    Windows,
    /// `libNAME.dylib` and `libNAME.VERSION.dylib`.
    MacOs,
}

impl Platform {
    /// The platform that this program was built for.
    pub const HOST: Platform = if cfg!(windows) {
        Platform::Windows
    } else if cfg!(target_vendor = "apple") {
        Platform::MacOs
    } else {
        Platform::Linux
    };

    /// The file name of the library `stem`.
    pub fn file_name(self, stem: &str) -> String {
        self.versioned_name(stem, "")
    }

    /// The file name of one version of the library `stem`. An empty `version` is left out.
    pub fn versioned_name(self, stem: &str, version: &str) -> String {
        let dot = if version.is_empty() { "" } else { "." };
        match self {
            Platform::Linux => format!("lib{stem}.so{dot}{version}"),
            Platform::Windows => format!("{stem}{version}.dll"),
            Platform::MacOs => format!("lib{stem}{dot}{version}.dylib"),
        }
    }
}
