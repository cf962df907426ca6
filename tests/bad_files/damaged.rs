//! Seeded damage to a real library gives success or an error, until its own code runs.

use std::alloc::Layout;
use std::ops::Range;
use std::path::Path;
use std::ptr::{NonNull, null_mut};
use std::{fs, hint::black_box};

use goblin::elf::Elf;
use rustix::mm::{self, MapFlags, MprotectFlags, ProtFlags};
use sograft::{Access, Error, Memory, Options, Source};

use crate::common::{Host, Random, Scratch, fixture, in_fresh_process, is_mapped, run};
use crate::inert::without_code;

fn build(scratch: &Scratch, flags: &[&str]) -> Vec<u8> {
    let script = format!(
        "-Wl,--version-script={}",
        fixture("damage/plugin.map").display()
    );
    let flags = [&[script.as_str()], flags].concat();
    fs::read(scratch.compile("libwhole.so", fixture("damage/plugin.c"), &flags)).unwrap()
}

/// Where the sections whose names pass `is_wanted` lie in the file.
fn sections(file: &[u8], is_wanted: impl Fn(&str) -> bool) -> Vec<Range<usize>> {
    let elf = Elf::parse(file).unwrap();
    let loaded = elf
        .section_headers
        .iter()
        .filter(|section| section.is_alloc());
    let wanted = loaded.filter(|section| is_wanted(&elf.shdr_strtab[section.sh_name]));
    wanted
        .filter_map(|section| section.file_range())
        .filter(|range| !range.is_empty())
        .collect()
}

/// What a loader reads. The parts that it depends on most are listed more than once.
fn loader_input(file: &[u8]) -> Vec<Range<usize>> {
    let mut regions = sections(file, |name| {
        !name.contains("text") && !name.contains("eh_frame")
    });
    let headers = 64..64 + 56 * Elf::parse(file).unwrap().program_headers.len();
    regions.extend([0..64, headers.clone(), headers.clone(), headers]);
    regions.extend(sections(file, |name| name == ".dynamic"));
    regions
}

/// A copy with one to four changes, each inside one of `regions`.
pub fn damage(file: &[u8], regions: &[Range<usize>], seed: u64) -> Vec<u8> {
    let (mut copy, mut random) = (file.to_vec(), Random(seed));
    for _ in 0..random.within(1..5) {
        let region = random.pick(regions);
        let size = random.pick(&[1, 2, 4, 8]).min(region.len());
        let at = region.start + random.within(0..region.len() / size) * size;
        let old = u64::from_le_bytes(*copy[at..].first_chunk().unwrap());
        let choices = [
            0,
            u64::MAX,
            u64::MAX >> (65 - 8 * size),
            random.next(),
            old ^ 1 << random.within(0..8 * size),
            old.wrapping_add(random.pick(&[1, 8, 4096, 1 << 16])),
            old.wrapping_sub(random.pick(&[1, 8, 4096, 1 << 16])),
        ];
        copy[at..][..size].copy_from_slice(&random.pick(&choices).to_le_bytes()[..size]);
    }
    copy
}

/// Puts each image between inaccessible ranges, so that a stray write cannot go unnoticed.
pub struct Fenced;

const FENCE: usize = 16 << 20;

// SAFETY: blocks are fresh, writable pages, and stay so.
unsafe impl Memory for Fenced {
    fn allocate(&self, layout: Layout) -> Option<NonNull<u8>> {
        if layout.size() > 1 << 30 || layout.align() > FENCE {
            return None;
        }
        // SAFETY: the kernel chooses a free range, and only a part of that is changed.
        unsafe {
            let length = layout.size() + 3 * FENCE;
            let all = mm::mmap_anonymous(null_mut(), length, ProtFlags::empty(), MapFlags::PRIVATE)
                .unwrap();
            let start = all.map_addr(|all| (all + FENCE).next_multiple_of(FENCE));
            mm::mprotect(
                start,
                layout.size(),
                MprotectFlags::READ | MprotectFlags::WRITE,
            )
            .unwrap();
            NonNull::new(start.cast())
        }
    }

    unsafe fn protect(&self, _: NonNull<u8>, _: usize, _: Access) -> bool {
        true
    }

    unsafe fn release(&self, start: NonNull<u8>, layout: Layout) {
        // SAFETY: the block is ours. Its fences stay.
        unsafe { mm::munmap(start.as_ptr().cast(), layout.size()) }.unwrap();
    }
}

/// Opens, searches and closes `file`, which is also at `path`. Its code is taken out first.
pub fn exercise(
    options: &Options,
    path: &Path,
    file: &[u8],
    is_from_file: bool,
) -> Result<(), Error> {
    let source = |file: &[u8]| {
        if is_from_file {
            fs::write(path, file).unwrap();
            Source::from(path)
        } else {
            Source::bytes(path, file.to_vec())
        }
    };
    if let Err(error) = options.dry_run(source(file)) {
        // SAFETY: an eager open fails wherever a dry run does, and before any constructor.
        assert!(unsafe { options.open(source(file)) }.is_err(), "{error}");
        return Err(error);
    }
    // SAFETY: the library has nothing to run.
    let library = unsafe { options.open(source(&without_code(file))) }?;
    for name in [
        "answer", "table", "counter", "fixed", "zeros", "picked", "absent",
    ] {
        black_box(library.address_version(name, "FIRST"));
        if let Some(location) = library
            .address(name)
            .and_then(|at| sograft::locate(at.as_ptr()))
        {
            black_box((location.symbol(), location.symbol_address()));
        }
    }
    assert_eq!(library.unload().unwrap(), []);
    Ok(())
}

/// AArch64 is tested under an emulator, which has time for the first tenth.
pub const COPIES: u64 = if cfg!(target_arch = "x86_64") {
    1000
} else {
    100
};

fn survives_a_thousand_copies(flags: &[&str]) {
    let scratch = Scratch::new();
    let (whole, path) = (build(&scratch, flags), scratch.join("libdamaged.so"));
    let regions = loader_input(&whole);
    // A damaged name must not lead to some real library's constructors.
    let options = Options::new()
        .only_search_dirs(true)
        .allow_libraries(["libc.so.6"]);
    let fenced = options.clone().memory(Fenced);
    let ways = [(&options, true), (&options, false), (&fenced, false)];

    let mut loaded = 0;
    for seed in 0..COPIES {
        // If the process dies, its last line tells on which copy.
        eprint!("{seed} ");
        let mut file = damage(&whole, &regions, seed);
        if seed % 20 == 0 {
            file.truncate(Random(seed).within(0..whole.len()));
        }
        for (options, is_from_file) in ways {
            match exercise(options, &path, &file, is_from_file) {
                Ok(()) => loaded += 1,
                Err(error) => assert!(error.to_string().contains("libdamaged.so: "), "{error}"),
            }
        }
    }
    assert!(
        (COPIES / 5..4 * COPIES / 5).contains(&(loaded / 3)),
        "{loaded} of 3 x {COPIES} loaded, so little was tested"
    );
    assert!(!is_mapped("libdamaged.so"));
    assert_eq!(sograft::static_tls().used, 0);
    for (options, is_from_file) in ways {
        exercise(options, &path, &whole, is_from_file).unwrap();
    }
}

#[test]
fn a_thousand_damaged_copies_are_survived() {
    in_fresh_process(|| survives_a_thousand_copies(&[]));
}

#[test]
fn a_thousand_damaged_copies_with_sysv_hash_are_survived() {
    in_fresh_process(|| survives_a_thousand_copies(&["-Wl,--hash-style=sysv,-z,now"]));
}

#[test]
#[cfg(target_arch = "x86_64")]
#[ignore = "needs lld; run by scripts/test"]
fn a_thousand_damaged_copies_with_packed_relocations_are_survived() {
    let flags = ["-fuse-ld=lld", "-Wl,--pack-dyn-relocs=android+relr"];
    in_fresh_process(|| survives_a_thousand_copies(&flags));
}

/// Without its code such a library cannot be opened, so the dry run has to do.
#[test]
fn a_thousand_damaged_copies_with_ifuncs_are_survived_up_to_their_resolvers() {
    in_fresh_process(|| {
        let whole = build(&Scratch::new(), &["-DRUNS_CODE"]);
        let (regions, options) = (loader_input(&whole), Options::new().only_search_dirs(true));
        let passes = |&seed: &u64| {
            options
                .dry_run(Source::bytes("copy", damage(&whole, &regions, seed)))
                .is_ok()
        };
        assert!(
            (COPIES / 5..4 * COPIES / 5).contains(&((0..COPIES).filter(passes).count() as u64))
        );
    });
}

/// An unwinder may read the frames of every library, and not only of those on the stack.
fn damaged_frames_do_not_disturb_unwinding_elsewhere(host: Host) {
    let scratch = Scratch::new();
    let mut names = Vec::new();
    // Without the start files, nothing ends the list of frames.
    for flags in [&[][..], &["-nostartfiles"]] {
        let whole = build(&scratch, flags);
        let regions = sections(&whole, |name| name.contains("eh_frame"));
        for seed in 0..150 {
            let name = format!("lib{}.so", names.len());
            names.push(scratch.write(&name, damage(&whole, &regions, seed)));
        }
    }
    let main = scratch.compile("main.so", fixture("damage/unwinds.c"), &[]);
    run(host.run_command(&main).args(names)).success();
}

crate::on_each_host!(damaged_frames_do_not_disturb_unwinding_elsewhere);
