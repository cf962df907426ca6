//! `/etc/nsswitch.conf`: which services a database asks, and when it stops asking.

use core::ffi::{c_char, c_int};

use crate::c_text::bytes;
use crate::errno::{errno, fail, set_errno};
use crate::lasting::Lasting;
use crate::machine::Module;

exports! { __nss_configure_lookup }

/// A database's name, then those whose services it takes if it has none of its own.
pub(in crate::musl) type Database = &'static [&'static str];

/// `enum nss_status`.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Status {
    TryAgain,
    Unavailable,
    NotFound,
    Success,
}

impl Status {
    const NAMES: [&str; 4] = ["tryagain", "unavail", "notfound", "success"];

    /// What a module has returned.
    pub(super) fn of(code: c_int) -> Status {
        match code {
            -2 => Status::TryAgain,
            // 2 is `NSS_STATUS_RETURN`, which gives no entry either.
            0 | 2 => Status::NotFound,
            1 => Status::Success,
            _ => Status::Unavailable,
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Action {
    Continue,
    Return,
    /// Goes on, and adds the members that later services know of.
    Merge,
}

#[derive(Clone)]
pub(super) struct Service {
    name: Vec<u8>,
    /// By status.
    actions: [Action; 4],
}

impl Service {
    fn named(name: &[u8]) -> Service {
        let mut actions = [Action::Continue; 4];
        actions[Status::Success as usize] = Action::Return;
        Service {
            name: name.into(),
            actions,
        }
    }

    /// `compat` reads the same files. Its module cannot run without glibc's own internals.
    pub(super) fn is_files(&self) -> bool {
        matches!(&*self.name, b"files" | b"compat")
    }

    pub(super) fn is_dns(&self) -> bool {
        self.name == b"dns"
    }

    pub(super) fn action(&self, status: Status) -> Action {
        self.actions[status as usize]
    }

    /// The module's function for the libc function `name`.
    ///
    /// # Safety
    /// `F` is that function's type.
    pub(super) unsafe fn function<F>(&self, name: &str) -> Option<F> {
        const { assert!(size_of::<F>() == size_of::<usize>()) };
        let symbol = [b"_nss_", &*self.name, b"_", name.as_bytes()].concat();
        let before = errno();
        let address = self.module().and_then(|module| module.find(&symbol));
        set_errno(before);
        address.map(|address| core::mem::transmute_copy(&address))
    }

    /// As in glibc, a module is looked for once.
    fn module(&self) -> Option<Module> {
        static MODULES: Lasting<(Vec<u8>, Option<Module>)> = Lasting::new();
        if self.is_files() || self.is_dns() {
            return None;
        }
        if let Some(&(_, known)) = MODULES.iter().find(|(name, _)| *name == self.name) {
            return known;
        }
        let module = Module::open(&[b"libnss_", &*self.name, b".so.2"].concat());
        MODULES.push((self.name.clone(), module));
        module
    }

    /// Applies the inside of `[NOTFOUND=return !UNAVAIL=continue]`.
    fn set_actions(&mut self, criteria: &str) -> Option<()> {
        let criteria = criteria.to_ascii_lowercase().replace('=', " = ");
        let words: Vec<_> = criteria.split_ascii_whitespace().collect();
        for criterion in words.chunks(3) {
            let &[status, "=", action] = criterion else {
                return None;
            };
            let action = match action {
                "continue" => Action::Continue,
                "return" => Action::Return,
                "merge" => Action::Merge,
                _ => return None,
            };
            let negated = status.strip_prefix('!');
            let named = (Status::NAMES.iter()).position(|&it| it == negated.unwrap_or(status))?;
            for (status, slot) in self.actions.iter_mut().enumerate() {
                if (status == named) == negated.is_none() {
                    *slot = action;
                }
            }
        }
        Some(())
    }
}

/// Reads what follows a database's name. `None` if it breaks the syntax.
fn parse(mut line: &str) -> Option<Vec<Service>> {
    let mut services: Vec<Service> = Vec::new();
    loop {
        let (names, rest) = line.split_once('[').unzip();
        let names = names.unwrap_or(line).split_ascii_whitespace();
        services.extend(names.map(|name| Service::named(name.as_bytes())));
        let Some(rest) = rest else {
            return Some(services);
        };
        let criteria;
        (criteria, line) = rest.split_once(']')?;
        services.last_mut()?.set_actions(criteria)?;
    }
}

/// What `__nss_configure_lookup` has put in place of the file's lines.
static CHOSEN: Lasting<(Vec<u8>, Vec<Service>)> = Lasting::new();

/// The services that are named for a database. The file is read each time, since it may change.
pub(super) fn configured(database: Database) -> Option<Vec<Service>> {
    let before = errno();
    let file = std::fs::read("/etc/nsswitch.conf").unwrap_or_default();
    set_errno(before);
    let file = String::from_utf8_lossy(&file);
    let in_file = |name: &str| {
        let is_separator = |it: char| it == ':' || it.is_ascii_whitespace();
        let lines = file.lines().filter_map(|line| line.split('#').next());
        let mut lines = lines.filter_map(|line| line.trim_start().split_once(is_separator));
        let (_, services) = lines.rfind(|&(database, _)| database == name)?;
        parse(services.trim_start_matches(is_separator))
    };
    database.iter().find_map(|name| {
        let chosen = CHOSEN.iter().find(|(it, _)| it == name.as_bytes());
        chosen
            .map(|(_, services)| services.clone())
            .or_else(|| in_file(name))
    })
}

pub(super) fn services(database: Database) -> Vec<Service> {
    configured(database).unwrap_or_else(|| vec![Service::named(b"files")])
}

/// Asks each service until its actions say to stop, and gives the last one's status. `ask` gives
/// `None` for a service that lacks the function, and `Err` to stop at once.
pub(super) fn consult<E>(
    services: &[Service],
    mut ask: impl FnMut(&Service) -> Result<Option<Status>, E>,
) -> Result<Option<Status>, E> {
    let mut last = None;
    for service in services {
        let status = ask(service)?;
        last = status.or(last);
        if service.action(status.unwrap_or(Status::Unavailable)) == Action::Return {
            break;
        }
    }
    Ok(last)
}

unsafe extern "C" fn __nss_configure_lookup(database: *const c_char, line: *const c_char) -> c_int {
    const DATABASES: &str = "aliases ethers group group_compat gshadow hosts initgroups netgroup \
        networks passwd passwd_compat protocols publickey rpc services shadow shadow_compat";
    let database = bytes(database);
    let is_known = DATABASES.split(' ').any(|name| name.as_bytes() == database);
    match parse(&String::from_utf8_lossy(bytes(line))) {
        Some(services) if is_known => {
            CHOSEN.push((database.into(), services));
            0
        }
        _ => fail(libc::EINVAL, -1),
    }
}
