//! The functions that a dynamic host's own modules get from us, and their wrappers that we call.

mod routes;
mod wrappers;

pub use wrappers::through_wrapper;

use super::phdr;
use crate::link::Object;
use crate::runtime::copies;

/// Our replacement for an import of `module`, which now holds `current`. Without a name, it is for
/// one of the module's variables.
pub fn import(name: &[u8], module: &Object, current: usize) -> Option<usize> {
    // A slot that has yet to be bound leads into its own module.
    let is_unbound = || module.image.range().contains(&current);
    match name {
        b"_dl_find_object" => Some(phdr::find_object as *const () as usize),
        b"dl_iterate_phdr" => Some(phdr::iterate_for_host as *const () as usize),
        // Each copy of sograft wraps it once, around what the others have put there.
        b"pthread_create" => {
            let is_due = module.is_program() && !copies::has_programs_create();
            let is_callable = !is_unbound() || copies::is_others_create(current);
            let ours = (is_due && is_callable)
                .then(|| super::ties::wrap_programs_create(name, current))?;
            ours.inspect(|&ours| copies::set_programs_create(ours))
        }
        b"" => routes::in_place_of(current),
        _ => {
            routes::in_place_of(current).or_else(|| routes::by_name(name).filter(|_| is_unbound()))
        }
    }
}
