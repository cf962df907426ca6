//! Reading the modules that the system has loaded.

use crate::error::{PROGRAM, Result};
use crate::host::{self, Module, Stamp};
use crate::image::{Image, Parsed};
use crate::link::{Config, Id, Kind, Object};
use crate::os::{Mutex, SignalsBlocked, path};
use crate::runtime::copies;
use crate::search::{Origin, Paths};
use crate::tls;
use alloc::{sync::Arc, vec::Vec};

/// It is taken inside ld.so's lock on its list, and its holder takes no other lock of the loader.
pub static LATEST: Mutex<Option<Arc<Scan>>> = Mutex::new(None);

/// The host's modules at one moment.
#[derive(Default)]
pub struct Scan {
    pub number: u64,
    pub stamp: Stamp,
    /// The program comes first.
    pub objects: Vec<Arc<Object>>,
    pub global: Vec<Arc<Object>>,
    /// Every name that stands for one of them.
    pub names: Vec<(Id, Vec<u8>)>,
    pub libc_directory: Option<Vec<u8>>,
}

/// Reads the modules as they are now. It waits for ld.so, so the graph must not be locked.
pub fn scan() -> Result<Arc<Scan>> {
    let mut outcome = None;
    // A handler's walk would come to its locks in the wrong order.
    let signals = host::IS_DYNAMIC.then(SignalsBlocked::new);
    host::modules(&mut |modules| {
        outcome = LATEST.lock_unless_held_here().map(|mut latest| {
            let scan = Arc::new(Scan::read(modules, latest.as_deref())?);
            Ok(latest.insert(scan).clone())
        });
    });
    drop(signals);
    let scan = outcome.unwrap_or_else(|| Err(super::lock::reentered()))?;
    if scan.number == 0 {
        super::hooks::stay_loaded(&scan);
    }
    Ok(scan)
}

impl Scan {
    fn read(modules: &[Module<'_>], earlier: Option<&Self>) -> Result<Self> {
        let (mut scan, configs) = (Self::default(), [Config::plain(), Config::shared()]);
        for module in modules {
            let known = earlier.and_then(|earlier| earlier.find(module));
            match known.map_or_else(|| adopt(module, &configs), Ok) {
                Ok(object) => scan.add(object, module),
                Err(error) if module.path.is_empty() => return Err(error.in_object(PROGRAM)),
                // Any other module that we cannot read is merely not shared.
                Err(_) => {}
            }
        }
        match earlier {
            Some(earlier) => scan.inherit(earlier),
            None => {
                scan.find_libc(&configs[1])?;
                copies::join(modules);
            }
        }
        // The global scope can grow meanwhile, so the stamp must be the older of the two.
        scan.stamp = host::stamp();
        scan.global = scan.global_scope();
        Ok(scan)
    }

    pub fn has(&self, id: Id) -> bool {
        self.objects.iter().any(|object| object.id == id)
    }

    /// The object for a module that this scan has too.
    fn find(&self, module: &Module<'_>) -> Option<Arc<Object>> {
        let object = self.objects.iter().find(|object| {
            object.kind == Kind::Host(module.identity)
                && *object.path == *module.path
                && object.image.headers.resemble(module.headers)
        })?;
        // ld.so often gives a rebuilt library the addresses and the link map of the old one.
        let is_same = !object.may_unload()
            || host::stamp().removals == self.stamp.removals
            || Parsed::of_host(module).is_ok_and(|now| now.symbols.equals(&object.symbols));
        is_same.then(|| object.clone())
    }

    fn add(&mut self, object: Arc<Object>, module: &Module<'_>) {
        object.set_host_tls_offset(module.tls_offset);
        let path = module.path.to_bytes();
        let file_name = [path::split(path).1];
        let found_by = module
            .names
            .as_deref()
            .unwrap_or(&file_name)
            .iter()
            .copied();
        let first = self.names.len();
        for name in found_by
            .chain(object.dynamic.soname.as_deref())
            .chain([path])
        {
            let is_new = self.names[first..].iter().all(|(_, other)| other != name);
            if is_new && !name.is_empty() && !object.is_program() {
                self.names.push((object.id, name.to_vec()));
            }
        }
        self.objects.push(object);
    }

    fn inherit(&mut self, earlier: &Self) {
        let bridge = earlier.objects.iter().filter(|it| it.is_bridge());
        self.objects.extend(bridge.cloned());
        self.libc_directory.clone_from(&earlier.libc_directory);
        self.number = earlier.number + 1;
    }

    /// Finds libc, or in a static host adds the bridge in its place.
    fn find_libc(&mut self, shared: &Arc<Config>) -> Result<()> {
        let mut parts = self.objects.iter().filter(|object| object.is_runtime());
        host::learn((parts.clone()).filter_map(|part| Some((part.identity()?, &part.symbols))));
        let libc = parts.find(|part| host::is_libc(part.name()) && !host::is_loader(part.name()));
        let directory = |libc: &Arc<Object>| {
            path::split(&path::absolute(libc.path.to_bytes()))
                .0
                .to_vec()
        };
        self.libc_directory = libc.map(directory);
        host::bridge::prepare();
        let program_tls = self.objects.first().and_then(|it| it.fixed_tls_offset());
        for &(name, part) in host::bridge::STAND_INS {
            let (kind, empty) = (Kind::Bridge(part), Parsed::new(Image::default())?);
            self.objects.push(Object::new(
                kind,
                name.into(),
                empty,
                shared.clone(),
                &|object| {
                    object.is_for_musl = host::is_musl(name.to_bytes());
                    object.set_host_tls_offset(program_tls);
                    Ok(())
                },
            )?);
        }
        Ok(())
    }

    fn global_scope(&self) -> Vec<Arc<Object>> {
        let Some(handles) = host::global_scope() else {
            let all = self
                .objects
                .iter()
                .filter(|object| *object.path != *host::VDSO)
                // Of what the bridge stands in for, only libc is in every library's scope.
                .filter(|object| !object.is_bridge() || host::is_libc(object.name()));
            return all.cloned().collect();
        };
        let by_handle = |&handle: &usize| self.objects.iter().find(|it| it.handle() == handle);
        handles.iter().filter_map(by_handle).cloned().collect()
    }
}

/// `configs` are those of the base namespace and of the shared objects.
fn adopt(module: &Module<'_>, configs: &[Arc<Config>; 2]) -> Result<Arc<Object>> {
    let (kind, parsed) = (Kind::Host(module.identity), Parsed::of_host(module)?);
    tls::adopt_own_image(module, &parsed.image);
    Object::new(
        kind,
        module.path.into(),
        parsed,
        configs[0].clone(),
        &|object| {
            let name = object.name();
            if host::is_libc(name) || host::is_glibc_part(name) || name == host::UNWINDER {
                object.config = configs[1].clone();
            }
            let origin = match module.path.to_bytes() {
                b"" => Origin::Program,
                path if path.contains(&b'/') => Origin::of(path),
                _ => Origin::Unknown,
            };
            object.paths = Paths::new(&object.dynamic, origin, &Paths::default(), None)?;
            if host::IS_DYNAMIC_MUSL {
                object.paths.follow_musl(&Paths::default())?;
            }
            Ok(())
        },
    )
}
