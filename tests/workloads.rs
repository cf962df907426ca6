//! Real runtimes, drivers and plugin systems, on the system loader and on each kind of host.
//!
//! Each workload in `fixtures/workloads` checks its own answer. The tests check it once more, and
//! that the work was the host's own: a static host maps no ld.so, and a dynamic one never calls it.

mod common;
mod workload;

use std::fs;
use std::process::Command;

use common::{Host, Scratch, packaged, run};
use workload::{Workload, field, installed, interpreter, python, source};

fn cpython_computes_with_numpy(host: Host) {
    let finished = python(host, &packaged("/usr"), "use_numpy.py");
    assert_eq!(field(&finished, "sum of squares"), "332833500");
}

fn cpython_passes_test_ctypes(host: Host) {
    let finished = python(host, &packaged("/usr"), "run_test_ctypes.py");
    assert_eq!(field(&finished, "test_ctypes"), "passed");
}

fn jvm_runs_java_that_calls_back(host: Host) {
    let jdk = installed("/usr/lib/jvm", "java-", "-openjdk-amd64");
    let jdk = format!("/usr/lib/jvm/{jdk}");
    let flags = [
        &format!("-I{jdk}/include"),
        &format!("-I{jdk}/include/linux"),
        &format!("-L{jdk}/lib/server"),
        &format!("-Wl,-rpath,{jdk}/lib/server"),
        "-ljvm",
    ];
    Workload::new(host)
        .prepare(&format!("{jdk}/bin/javac"), &["-d", "."], "Work.java")
        .answers("jvm.c", &flags, "999000");
}

fn opencl_runs_a_kernel(host: Host) {
    let flags = ["-l:libOpenCL.so.1"];
    Workload::new(host).answers("opencl.c", &flags, "1023 squared is 1046529");
}

fn vulkan_runs_a_compute_shader(host: Host) {
    let to_header = ["-V", "--vn", "square", "-o", "square.h"];
    Workload::new(host)
        .prepare("glslangValidator", &to_header, "square.comp")
        .answers("vulkan.c", &["-I.", "-lvulkan"], "1023 squared is 1046529");
}

fn egl_draws_a_pixel(host: Host) {
    Workload::new(host).answers("egl.c", &["-lEGL", "-lGLESv2"], "#3366cc");
}

fn openmp_shares_a_loop(host: Host) {
    Workload::new(host).answers("openmp.c", &["-fopenmp"], "14999850000");
}

fn openblas_multiplies_in_threads(host: Host) {
    Workload::new(host).answers("openblas.c", &[], "63680400");
}

fn jemalloc_serves_old_and_new_threads(host: Host) {
    let workload = Workload::new(host);
    let mut command = workload.command("jemalloc.c", &[]);
    if host == Host::System {
        let refused = run(&mut command).exited_with(1);
        assert!(refused.stderr.contains("static TLS"), "{refused:?}");
        // With more room glibc does open it, which proves the rest of the workload.
        command.env("GLIBC_TUNABLES", "glibc.rtld.optional_static_tls=8192");
    }
    workload.check(&mut command, "768000");
}

fn rust_cdylib_panics_in_threads(host: Host) {
    let cdylib = ["--edition=2024", "--crate-type=cdylib"];
    Workload::new(host)
        .prepare("rustc", &cdylib, "plugin.rs")
        .answers("rust.c", &[], "9 drops");
}

fn sqlite_queries_through_an_extension(host: Host) {
    Workload::new(host).answers("sqlite.c", &["-lsqlite3"], "5050");
}

fn openssl_hashes_signs_and_loads_a_provider(host: Host) {
    Workload::new(host).answers("openssl.c", &["-lcrypto"], "ba7816bf a448017a");
}

fn cxx_exceptions_are_caught(host: Host) {
    let finished = Workload::new(host).answers("exceptions.cc", &["-std=c++17"], "409");
    assert_eq!(field(&finished, "through iostream"), "1.5");
}

fn iconv_and_nss_work_beside_the_loader(host: Host) {
    Workload::new(host).answers("iconv_and_nss.c", &[], "5 rounds");
}

fn lua_requires_a_c_module(host: Host) {
    let workload = Workload::new(host);
    let module = source("lua_module.c");
    workload.scratch.compile("gcd.so", module, &[]);
    workload.answers("lua.c", &["-llua5.4"], "21");
}

fn perl_loads_xs_modules(host: Host) {
    let flags = interpreter("libperl.so.5");
    let flags = flags.each_ref().map(String::as_str);
    let finished = Workload::new(host).answers("perl.c", &flags, "the script finished");
    assert_eq!(field(&finished, "md5"), "900150983cd24fb0d6963f7d28e17f72");
}

fn ruby_loads_extensions(host: Host) {
    let flags = interpreter("libruby-");
    let flags = flags.each_ref().map(String::as_str);
    let finished = Workload::new(host).answers("ruby.c", &flags, "the script finished");
    assert!(field(&finished, "sha256").starts_with("ba7816bf8f01cfea"));
}

fn gstreamer_plays_a_pipeline(host: Host) {
    let flags = ["-l:libgstreamer-1.0.so.0"];
    Workload::new(host).answers("gstreamer.c", &flags, "5000 bytes");
}

fn gdb_stops_in_a_loaded_library(host: Host) {
    let scratch = Scratch::new();
    let plugin = "int triple(int value) {\n    return 3 * value;\n}\n";
    scratch.c("plugin.so", plugin, &["-g", "-O0"]);
    let library = scratch.compile("main.so", source("debuggee.c"), &["-g", "-O0"]);

    let mut gdb = Command::new("gdb");
    gdb.args(["-batch", "-nx", "-iex", "set debuginfod enabled off"]);
    let script = "set breakpoint pending on; break triple; run; bt 3; continue; bt 3; continue";
    for step in script.split("; ") {
        gdb.args(["-ex", step]);
    }
    gdb.arg("--args").arg(host.path()).arg("run").arg(library);
    let finished = run(gdb.current_dir(scratch.path())).success();

    let mut frames = finished.stdout.lines().filter(|line| line.starts_with('#'));
    // The second stop is in a new copy of the library.
    for value in [14, 42] {
        for (function, file) in [
            (format!("triple (value={value})"), "plugin.so.c:2"),
            (format!("call_plugin (value={value})"), "debuggee.c:"),
            ("main ()".to_owned(), "debuggee.c:"),
        ] {
            let frame = frames.next().unwrap_or_default();
            let is_shown = frame.contains(&function) && frame.contains(file);
            assert!(is_shown, "no frame {function}: {}", finished.report());
        }
    }
    assert_eq!(field(&finished, "answer"), "126");
}

fn only_dynamic_hosts_have_an_interpreter(host: Host) {
    let bytes = fs::read(host.path()).unwrap();
    let elf = goblin::elf::Elf::parse(&bytes).unwrap();
    let is_static = matches!(host, Host::StaticGlibc | Host::StaticMusl);
    assert_eq!(elf.interpreter.is_none(), is_static);
    assert_eq!(elf.libraries.is_empty(), is_static);
}

on_each_host! {
    #[ignore = "needs CPython and numpy; run by scripts/test"] cpython_computes_with_numpy,
    #[ignore = "needs CPython's test suite; run by scripts/test"] cpython_passes_test_ctypes,
    #[ignore = "needs a JDK; run by scripts/test"] jvm_runs_java_that_calls_back,
    #[ignore = "needs PoCL; run by scripts/test"] opencl_runs_a_kernel,
    #[ignore = "needs Mesa and glslang; run by scripts/test"] vulkan_runs_a_compute_shader,
    #[ignore = "needs Mesa; run by scripts/test"] egl_draws_a_pixel,
    #[ignore = "needs libgomp; run by scripts/test"] openmp_shares_a_loop,
    #[ignore = "needs OpenBLAS; run by scripts/test"] openblas_multiplies_in_threads,
    #[ignore = "needs jemalloc; run by scripts/test"] jemalloc_serves_old_and_new_threads,
    rust_cdylib_panics_in_threads,
    #[ignore = "needs SQLite; run by scripts/test"] sqlite_queries_through_an_extension,
    #[ignore = "needs OpenSSL; run by scripts/test"] openssl_hashes_signs_and_loads_a_provider,
    #[ignore = "needs g++; run by scripts/test"] cxx_exceptions_are_caught,
    #[ignore = "needs zlib and gconv modules; run by scripts/test"] iconv_and_nss_work_beside_the_loader,
    #[ignore = "needs Lua; run by scripts/test"] lua_requires_a_c_module,
    #[ignore = "needs Perl; run by scripts/test"] perl_loads_xs_modules,
    #[ignore = "needs Ruby; run by scripts/test"] ruby_loads_extensions,
    #[ignore = "needs GStreamer; run by scripts/test"] gstreamer_plays_a_pipeline,
    #[ignore = "needs gdb; run by scripts/test"] gdb_stops_in_a_loaded_library,
    only_dynamic_hosts_have_an_interpreter,
}
