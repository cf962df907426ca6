//! Keeping the graph in step with the modules that the system has loaded.

use super::graph::{Edge, Graph, Key, Node, Pin, State};
use crate::elf::{Purpose, Query};
use crate::error::Result;
use crate::host::{self, Module, Stamp};
use crate::image::Image;
use crate::link::{Config, DIRECTORY, Kind, Object};
use crate::os::path;
use crate::search::{Origin, Paths};
use crate::sorted::Set;
use crate::tls;
use alloc::{ffi::CString, sync::Arc, vec::Vec};

/// The host's modules as last scanned.
pub struct Scan {
    /// 0 before the first.
    pub number: u64,
    stamp: Stamp,
    objects: Vec<Arc<Object>>,
    global: Vec<Arc<Object>>,
    libc_directory: Option<Vec<u8>>,
}

impl Scan {
    pub const fn new() -> Self {
        Self {
            number: 0,
            stamp: [0; 3],
            objects: Vec::new(),
            global: Vec::new(),
            libc_directory: None,
        }
    }

    /// Scans again if the host has changed. It calls into ld.so, so the graph must not be locked.
    pub fn refresh(&mut self) -> Result<()> {
        let stamp = host::stamp();
        if self.number > 0 && stamp == self.stamp {
            return Ok(());
        }
        let (mut known, mut fault) = (Vec::new(), None);
        let configs = [Config::plain(), Config::shared()];
        host::modules(&mut |module| {
            let old = self.objects.iter().find(|object| is_same(object, &module));
            match old.map_or_else(|| adopt(&module, &configs), |old| Ok(old.clone())) {
                Ok(object) => known.push(object),
                Err(error) if module.path.is_empty() => {
                    fault = Some(error.in_object(b"the program"))
                }
                // Any other module that we cannot read is merely not shared.
                Err(_) => {}
            }
        });
        fault.map_or(Ok(()), Err)?;
        if self.number == 0 {
            self.learn(&mut known, &configs[1])?;
        }
        self.global = match host::global_scope() {
            Some(handles) => handles
                .iter()
                .filter_map(|&handle| known.iter().find(|object| object.handle() == handle))
                .cloned()
                .collect(),
            None => known.clone(),
        };
        // Only now is the length of the global scope known on a first scan.
        let stamp = if self.number == 0 {
            [stamp[0], stamp[1], host::stamp()[2]]
        } else {
            stamp
        };
        (self.objects, self.stamp, self.number) = (known, stamp, self.number + 1);
        Ok(())
    }

    /// Finds libc, or in a static host adds the bridge in its place.
    fn learn(&mut self, objects: &mut Vec<Arc<Object>>, shared: &Arc<Config>) -> Result<()> {
        let libc = || objects.iter().filter(|object| host::is_libc(object.name()));
        host::learn(&|name| {
            let query = Query::new(name, None, Purpose::Lookup);
            libc()
                .find_map(|object| Some(object.image.address(object.symbols.find(&query)?.value())))
        });
        let libc = libc().find(|object| !host::is_loader(object.name()));
        self.libc_directory = libc.map(|libc| {
            path::split(&path::absolute(libc.path.to_bytes()))
                .0
                .to_vec()
        });
        if host::HAS_BRIDGE {
            host::bridge::prepare();
            objects.push(Object::new(
                Kind::Bridge,
                c"libc.so.6".into(),
                Image::default(),
                shared.clone(),
                &|_| Ok(()),
            )?);
        }
        Ok(())
    }

    /// Brings `graph` up to this scan.
    pub fn apply(&self, graph: &mut Graph) {
        if graph.host_scan == self.number {
            return;
        }
        let present: Set<_> = self.objects.iter().map(|object| object.id).collect();
        let gone: Vec<_> = graph
            .host
            .iter()
            .map(|object| object.id)
            .filter(|id| !present.contains(id))
            .collect();
        let fresh: Vec<_> = self
            .objects
            .iter()
            .filter(|object| !graph.nodes.contains_key(&object.id))
            .cloned()
            .collect();
        graph.remove(&gone);
        graph.insert(fresh.iter().map(|object| self.node(object)).collect());
        for object in fresh.iter().filter(|object| !object.path.is_empty()) {
            let path = object.path.to_bytes();
            let is_by_path = matches!(
                object.kind,
                Kind::Host {
                    is_by_path: true,
                    ..
                }
            );
            let file_name = Some(path::split(path).1).filter(|_| !is_by_path);
            for name in [object.dynamic.soname.as_deref(), file_name, Some(path)]
                .into_iter()
                .flatten()
            {
                graph.add_key(object.id, Key::Name(name.to_vec()));
            }
        }
        DIRECTORY.update(|directory| {
            fresh.iter().for_each(|object| directory.add(object, None));
            directory.set_host_global(&self.global);
        });
        graph.unpatched.extend(fresh);
        graph.libc_directory.clone_from(&self.libc_directory);
        (graph.host, graph.host_scan) = (self.objects.clone(), self.number);
    }

    fn node(&self, object: &Arc<Object>) -> Node {
        let dependencies = if object.is_present() {
            &object.dynamic.dependencies[..]
        } else {
            &[]
        };
        let needed = dependencies
            .iter()
            .enumerate()
            .filter_map(|(entry, dependency)| {
                let name = path::split(&dependency.name).1;
                let answers = |other: &&Arc<Object>| {
                    other.name() == name || path::split(other.path.to_bytes()).1 == name
                };
                Some(Edge {
                    target: self.objects.iter().find(answers)?.id,
                    entry,
                })
            });
        Node {
            pin: Some(Pin::Host),
            ..Node::new(object.clone(), needed.collect(), State::Initialised)
        }
    }
}

fn is_same(object: &Object, module: &Module<'_>) -> bool {
    matches!(object.kind, Kind::Host { link_map, .. } if link_map == module.link_map)
        && object.tls_module() == module.tls_module
        && object.image.bias == module.bias
        && *object.path == *module.path
        && object.image.headers.resemble(module.headers)
}

/// `configs` are those of the base namespace and of the shared objects.
fn adopt(module: &Module<'_>, configs: &[Arc<Config>; 2]) -> Result<Arc<Object>> {
    let kind = Kind::Host {
        link_map: module.link_map,
        tls_module: module.tls_module,
        may_unload: module.may_unload,
        is_by_path: module.is_by_path,
    };
    Object::new(
        kind,
        CString::from(module.path),
        Image::adopt(module),
        configs[0].clone(),
        &|object| {
            tls::adopt_own_image(module, &object.image);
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
            Ok(())
        },
    )
}
