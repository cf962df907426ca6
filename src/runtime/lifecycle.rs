//! Constructors and destructors.

use crate::elf::{Span, Table, Vaddr};
use crate::error::{Error, Result};
use crate::event::Phase;
use crate::image::Trust;
use crate::link::{DIRECTORY, Object};
use crate::{host, limits};
use alloc::{format, sync::Arc, vec::Vec};
use core::ffi::{c_char, c_int};

#[cfg(not(target_os = "none"))]
type Constructor = unsafe extern "C-unwind" fn(c_int, *const *const c_char, *const *const c_char);
/// Bare metal has no personality routine, which a call that may unwind would refer to.
#[cfg(target_os = "none")]
type Constructor = unsafe extern "C" fn(c_int, *const *const c_char, *const *const c_char);

/// An object's checked functions, each list in calling order.
pub struct Lifecycle {
    object: Arc<Object>,
    constructors: Vec<usize>,
    destructors: Vec<usize>,
    _trust: Trust,
}

impl Lifecycle {
    /// Reads the arrays of a relocated object. An entry may lead into another object: one of
    /// `group`, or one that is already loaded.
    pub fn read(object: &Arc<Object>, group: &[Arc<Object>], _trust: Trust) -> Result<Self> {
        let [constructors, destructors] = Self::functions(object, group)?;
        Ok(Self {
            object: object.clone(),
            constructors,
            destructors,
            _trust,
        })
    }

    /// Fails where [`read`](Self::read) would.
    pub fn check(object: &Object, group: &[Arc<Object>]) -> Result<()> {
        Self::functions(object, group).map(drop)
    }

    fn functions(object: &Object, group: &[Arc<Object>]) -> Result<[Vec<usize>; 2]> {
        let is_code = |address| {
            object.image.is_code(address)
                || DIRECTORY.read(|directory| {
                    directory
                        .module_at(address, directory.host_stamp)
                        .is_some_and(|other| other.image.is_code(address))
                })
                || group.iter().any(|other| other.image.is_code(address))
        };
        let list = |single: Option<Vaddr>, array: Table, field: &str| {
            if array.size / 8 > limits::INITIALISERS {
                return Err(Error::limit(
                    &format!("the length of {field}_ARRAY"),
                    limits::INITIALISERS,
                ));
            }
            let span = array.address.map(|start| Span {
                start,
                size: array.size,
            });
            let words = object
                .image
                .read(span.unwrap_or_default(), "DT_INIT_ARRAY or DT_FINI_ARRAY")?;
            // Old toolchains leave 0 and -1 as markers.
            let entries = words
                .as_chunks()
                .0
                .iter()
                .copied()
                .map(usize::from_le_bytes)
                .filter(|&entry| entry != 0 && entry != usize::MAX);
            let single = single
                .filter(|address| address.0 != 0)
                .map(|address| object.image.address(address));
            let functions: Vec<_> = single.into_iter().chain(entries).collect();
            match functions.iter().all(|&function| is_code(function)) {
                true => Ok(functions),
                false => Err(Error::invalid(format!(
                    "{field} or an entry of {field}_ARRAY is outside the executable segments"
                ))),
            }
        };
        let dynamic = &object.dynamic;
        let constructors = list(dynamic.init, dynamic.init_array, "DT_INIT")?;
        let mut destructors = list(dynamic.fini, dynamic.fini_array, "DT_FINI")?;
        destructors.reverse();
        Ok([constructors, destructors])
    }

    pub fn object(&self) -> &Object {
        &self.object
    }

    fn of(&self, phase: Phase) -> &[usize] {
        match phase {
            Phase::Initialise => &self.constructors,
            _ => &self.destructors,
        }
    }

    pub fn count(&self, phase: Phase) -> usize {
        self.of(phase).len()
    }

    /// Calls the constructors or the destructors.
    pub fn run(&self, phase: Phase) {
        for &function in self.of(phase) {
            let host::Arguments {
                count,
                values,
                environment,
            } = host::arguments();
            // SAFETY: `_trust` is the opener's word for the code. A function that takes no
            // arguments ignores them.
            unsafe {
                core::mem::transmute::<usize, Constructor>(function)(count, values, environment)
            };
        }
    }
}
