//! The definitions that a link takes from the linker itself, the start files and the toolchain's
//! static libraries. No shared library exports them.

use super::model::{Class, NO_PRIORITY, Object, Place, Section, Symbol};
use super::rule::{Base, Field, Rule, Target};
use alloc::{collections::BTreeMap, vec};
use object::elf::{self, SymbolInfo};

/// The places at which the sections of each name start and stop. The layout keeps them together.
type Sets<'a> = BTreeMap<&'a [u8], (Place, Place)>;

pub fn add_to(object: &mut Object<'_>) {
    let (sets, mut handle) = (sets(object), None);
    for index in 0..object.symbols.len() {
        let symbol = &mut object.symbols[index];
        if !symbol.is_import() || symbol.version.is_some() {
            continue;
        }
        // The linker takes these from libgcc.a. The shared libgcc has them in an old version only.
        if matches!(symbol.name, b"__cpu_model" | b"__cpu_indicator_init") {
            symbol.version = Some(b"GCC_4.8.0");
            continue;
        }
        let stays_null = symbol.info.st_bind() == elf::STB_WEAK && !symbol.has_default_visibility();
        let name = symbol.name;
        let place = define(object, name, &sets, &mut handle);
        if let Some(place) = place.or(stays_null.then_some(Place::Absolute(0))) {
            object.symbols[index] = Symbol {
                name,
                ..Symbol::local(place)
            };
        }
    }
}

fn sets<'a>(object: &Object<'a>) -> Sets<'a> {
    let mut sets = Sets::new();
    for (index, section) in object.sections.iter().enumerate() {
        if section.is_a_set() {
            let (start, stop) = (Place::In(index, 0), Place::In(index, section.size));
            sets.entry(section.name).or_insert((start, stop)).1 = stop;
        }
    }
    sets
}

fn define(
    object: &mut Object<'_>,
    name: &[u8],
    sets: &Sets<'_>,
    handle: &mut Option<usize>,
) -> Option<Place> {
    let mut handle = |object: &mut _| *handle.get_or_insert_with(|| add_handle(object));
    // Each of these tells libc whose handler it is, so that it goes when the library does.
    let (function, position) = match name {
        b"atexit" => ("__cxa_atexit", 2),
        b"at_quick_exit" => ("__cxa_at_quick_exit", 1),
        b"pthread_atfork" => ("__register_atfork", 3),
        b"__dso_handle" => {
            let handle = handle(object);
            return Some(object.symbols[handle].place);
        }
        b"_GLOBAL_OFFSET_TABLE_" => return Some(Place::In(object.got, 0)),
        b"_TLS_MODULE_BASE_" => return Some(Place::TlsBlock),
        _ => {
            let set = |prefix: &[u8]| sets.get(name.strip_prefix(prefix)?);
            return (set(b"__start_").map(|set| set.0))
                .or_else(|| set(b"__stop_").map(|set| set.1))
                .or_else(|| Some(object.add_code((object.cpu.helper)(name)?)));
        }
    };
    let handle = handle(object);
    Some(add_jump(object, function, handle, position))
}

/// Adds code that calls a function of libc with the library's handle.
fn add_jump(object: &mut Object<'_>, name: &'static str, handle: usize, position: u8) -> Place {
    let function = object.add_symbol(Symbol {
        name: name.as_bytes(),
        info: SymbolInfo::new(elf::STB_GLOBAL, elf::STT_FUNC),
        is_dynamic: true,
        ..Symbol::local(Place::Undefined)
    });
    object.add_code((object.cpu.jump_with_handle)(function, handle, position))
}

/// Adds `__dso_handle`, and the destructor that runs the exit handlers registered with it.
fn add_handle(object: &mut Object<'_>) -> usize {
    let word = |class, symbol| Section {
        relocations: vec![Rule(Target::Symbol, Base::Zero, Field::Word).at(0, symbol, 0)],
        ..Section::zeros(class, 8, 8)
    };
    // It holds its own address: C++ passes the address, and C the contents.
    let handle = object.add_symbol(Symbol::local(Place::In(object.sections.len(), 0)));
    object.add_section(word(Class::Sealed, handle));
    let finalise = add_jump(object, "__cxa_finalize", handle, 0);
    let finalise = object.add_symbol(Symbol::local(finalise));
    object.add_section(Section {
        // The start files come ahead of the object on a linker's command line.
        priority: NO_PRIORITY - 1,
        ..word(Class::Destructors, finalise)
    });
    handle
}
