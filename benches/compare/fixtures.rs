//! Builds the sources in `fixtures/bench`.

use crate::sample::{Subject, scratch};
use std::{fs, path::Path, process::Command};

fn compile(output: &str, source: &str, flags: &[&str]) -> String {
    let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/bench");
    let mut compiler = Command::new(if source.ends_with(".cc") { "c++" } else { "cc" });
    compiler.current_dir(scratch()).arg(directory.join(source));
    compiler
        .args(["-O2", "-fPIC", "-shared", "-o", output])
        .args(flags);
    let is_built = compiler.status().is_ok_and(|status| status.success());
    assert!(
        is_built,
        "cannot build {source}; scripts/test installs what it needs"
    );
    scratch().join(output).to_str().unwrap().to_owned()
}

/// A directory with copies of one library, each with its own SONAME.
fn copies(source: &str, count: usize) -> String {
    let name = |number: usize| format!("libcopy{number:04}.so");
    let soname = format!("-Wl,-soname,{}", name(0));
    let mut bytes = fs::read(compile("original.so", source, &[&soname])).unwrap();
    let length = name(0).len();
    let place = bytes
        .windows(length)
        .position(|text| text == name(0).as_bytes());
    let directory = scratch().join(format!("{source}-{count}"));
    fs::create_dir_all(&directory).unwrap();
    for number in 0..count {
        bytes[place.unwrap()..][..length].copy_from_slice(name(number).as_bytes());
        let path = directory.join(name(number));
        // Writing them back to the disk would disturb the samples.
        if !fs::read(&path).is_ok_and(|old| old == bytes) {
            fs::write(path, &bytes).unwrap();
        }
    }
    directory.to_str().unwrap().to_owned()
}

pub fn small_libraries() -> Vec<Subject> {
    vec![Subject::new("small", &[&copies("small.c", 2000)])]
}

/// A library that exports a million variables, and has a relocation against each.
fn million_symbols() -> String {
    let (source, output) = (scratch().join("million.s"), scratch().join("million.so"));
    if !output.exists() {
        let variable = |n| format!(".globl variable_{n}\nvariable_{n}: .quad variable_{n}\n");
        let variables: String = (0..1_000_000).map(variable).collect();
        fs::write(&source, format!(".data\n{variables}")).unwrap();
        compile(
            "million.so",
            source.to_str().unwrap(),
            &["-Wl,-z,noexecstack"],
        );
    }
    output.to_str().unwrap().to_owned()
}

pub fn large_jobs() -> Vec<Subject> {
    let thrower = compile("thrower.so", "throw.cc", &[]);
    vec![
        Subject::new(
            "200 throws",
            &["throws", &thrower, &copies("small.c", 5000)],
        ),
        Subject::new("TLS in 2,000 threads", &["threads", &copies("tls.c", 200)]),
        Subject::new("2,000 closes", &["handlers", &copies("handlers.c", 2000)]),
        Subject::new("A million symbols", &["symbols", &million_symbols()]),
    ]
}

pub fn loops() -> Vec<Subject> {
    let [traditional, descriptors] = match cfg!(target_arch = "aarch64") {
        true => ["-mtls-dialect=trad", "-mtls-dialect=desc"],
        false => ["-mtls-dialect=gnu", "-mtls-dialect=gnu2"],
    };
    compile("libcallee.so", "small.c", &["-Wl,-soname,libcallee.so"]);
    let loops = [
        ("call", "call.c", "-Wl,-L.,-lcallee,-rpath,$ORIGIN"),
        ("TLS general-dynamic", "tls.c", traditional),
        ("TLS descriptor", "tls.c", descriptors),
        ("TLS initial-exec", "tls.c", "-ftls-model=initial-exec"),
        ("C++ throw", "throw.cc", "-fexceptions"),
    ];
    loops.into_iter().map(subject).collect()
}

pub fn libc_loops() -> Vec<Subject> {
    let loops = [
        ("malloc", "libc.c", "-DSTEP=allocate"),
        (
            "malloc on 2 threads",
            "libc.c",
            "-DSTEP=allocate_in_company",
        ),
        ("Large temporaries", "libc.c", "-DSTEP=fill_temporary"),
        ("memcpy", "libc.c", "-DSTEP=copy"),
        ("strlen", "libc.c", "-DSTEP=measure"),
    ];
    loops.into_iter().map(subject).collect()
}

pub fn whole_jobs() -> Vec<Subject> {
    let jobs = [
        (
            "CPython imports numpy",
            "numpy.c",
            "-l:libpython3.11.so.1.0",
        ),
        ("Vulkan instance", "vulkan.c", "-lvulkan"),
    ];
    jobs.into_iter().map(subject).collect()
}

fn subject((name, source, flag): (&str, &str, &str)) -> Subject {
    let output = format!("{}.so", name.replace(' ', "-"));
    Subject::new(name, &[&compile(&output, source, &[flag])])
}
