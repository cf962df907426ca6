//! Which importers a definition may answer.

#![forbid(unsafe_code)]

/// A glibc 2 release as one number: 2.3.4 is 34 and 2.34 is 340.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) struct Release(u16);

impl Release {
    /// Reads `2.N` or `2.N.M`.
    const fn parse(text: &[u8]) -> Option<Release> {
        let (minor, patch) = match text {
            [b'2', b'.', minor @ .., b'.', patch @ b'0'..=b'9'] => (minor, *patch - b'0'),
            [b'2', b'.', minor @ ..] => (minor, 0),
            _ => return None,
        };
        let minor = match minor {
            [units @ b'0'..=b'9'] => *units - b'0',
            [tens @ b'1'..=b'9', units @ b'0'..=b'9'] => (*tens - b'0') * 10 + (*units - b'0'),
            _ => return None,
        };
        Some(Release(minor as u16 * 10 + patch as u16))
    }

    const fn named(text: &str) -> Release {
        Release::parse(text.as_bytes()).expect("a glibc release")
    }
}

/// The importer's side of a lookup.
#[derive(Clone, Copy)]
pub(super) enum Request {
    /// From a glibc-built library, with no version.
    Plain,
    /// For a `GLIBC_2.*` version.
    Glibc(Release),
    /// For one of libgcc's versions.
    Gcc,
    /// For `GLIBC_PRIVATE`, from one of glibc's own libraries.
    Private,
    /// From a musl-built library.
    Musl,
}

impl Request {
    pub(super) const OLDEST: Request = Request::Glibc(Release(0));

    /// `None` for a version that belongs to neither glibc nor libgcc.
    pub(super) fn new(version: Option<&[u8]>, native: bool) -> Option<Request> {
        match version {
            None if native => Some(Request::Musl),
            None => Some(Request::Plain),
            Some(b"GLIBC_PRIVATE") => Some(Request::Private),
            Some(version) if version.starts_with(b"GCC_") => Some(Request::Gcc),
            Some(version) => Release::parse(version.strip_prefix(b"GLIBC_")?).map(Request::Glibc),
        }
    }
}

/// The definition's side of a lookup.
#[derive(Clone, Copy)]
pub(super) enum Audience {
    /// Importers with no version, or one up to this release. glibc gives a name a later version
    /// when its ABI changes, so a later one must be refused.
    Current(Release),
    /// Only importers that ask for a version up to this release.
    Old(Release),
    /// Only importers that ask for this release, which is later than the tables' own.
    Later(Release),
    /// Only musl-built importers: glibc has no such name, so other libraries may define their own.
    Musl,
    /// Only glibc's own libraries.
    Private,
    /// Importers of libgcc's unwinder.
    Unwinder,
}

impl Audience {
    pub(super) const fn current(release: &str) -> Audience {
        Audience::Current(Release::named(release))
    }

    pub(super) const fn old(release: &str) -> Audience {
        Audience::Old(Release::named(release))
    }

    pub(super) const fn later(release: &str) -> Audience {
        Audience::Later(Release::named(release))
    }

    pub(super) fn includes(self, request: Request) -> bool {
        match (self, request) {
            (Audience::Current(newest) | Audience::Old(newest), Request::Glibc(wanted)) => {
                wanted <= newest
            }
            (Audience::Later(release), Request::Glibc(wanted)) => wanted == release,
            (Audience::Current(_), Request::Plain | Request::Musl) => true,
            (Audience::Musl, Request::Musl) | (Audience::Private, Request::Private) => true,
            // AArch64's libgcc exports `__register_frame` as GLIBC_2.0.
            (Audience::Unwinder, _) => true,
            _ => false,
        }
    }
}
