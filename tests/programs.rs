//! Real work in large programs, on the system loader and on each kind of host.
//!
//! They need gigabytes of packages, so `cargo test` leaves this file out. `scripts/test-distros`
//! installs them and runs it.
#![cfg(target_arch = "x86_64")]

mod common;
mod workload;

/// In a root of Debian 13 or later.
mod debian {
    use std::io::{BufRead, BufReader};
    use std::process::{Child, Command, Stdio};

    use crate::common::Host;
    use crate::workload::{Workload, field, interpreter, python};

    fn qt_paints_widgets_and_signals_across_threads(host: Host) {
        let finished = python(host, "/usr", "use_qt.py");
        assert_eq!(field(&finished, "pixel"), "#3366cc");
    }

    /// An X server of the test's own, which ends with it.
    struct Display(Child);

    impl Drop for Display {
        fn drop(&mut self) {
            _ = (self.0.kill(), self.0.wait());
        }
    }

    fn gtk_shows_a_window(host: Host) {
        let mut server = Command::new("Xvfb");
        server.args(["-displayfd", "1", "-nolisten", "tcp"]);
        let mut display = Display(server.stdout(Stdio::piped()).spawn().unwrap());
        let mut lines = BufReader::new(display.0.stdout.take().unwrap()).lines();
        let number = lines.next().expect("Xvfb did not start").unwrap();

        let workload = Workload::new(host);
        let mut command = workload.python("/usr", "use_gtk.py");
        command.env("DISPLAY", format!(":{number}"));
        let finished = workload.check(&mut command, "the script finished");
        assert_eq!(field(&finished, "pixel"), "#3366cc");
    }

    fn ffmpeg_encodes_and_decodes_video(host: Host) {
        let finished = python(host, "/usr", "use_ffmpeg.py");
        assert_eq!(field(&finished, "frames"), "24 24 24");
    }

    fn pygame_draws_and_exits(host: Host) {
        let finished = python(host, "/usr", "use_pygame.py");
        assert_eq!(field(&finished, "pixel"), "(51, 102, 204)");
    }

    fn r_fits_a_model(host: Host) {
        let flags = ["-L/usr/lib/R/lib", "-Wl,-rpath,/usr/lib/R/lib", "-lR"];
        Workload::new(host).answers("r.c", &flags, "-5.344");
    }

    fn node_runs_workers_and_webassembly(host: Host) {
        let flags = interpreter("libnode.so.");
        let flags = flags.each_ref().map(String::as_str);
        let finished = Workload::new(host).answers("node.cc", &flags, "the script finished");
        assert_eq!(field(&finished, "results"), "42 ba7816bf 499999500000");
    }

    fn systemd_names_a_user_and_a_host(host: Host) {
        Workload::new(host).answers("systemd_names.c", &[], "Super User at 127.0.0.1");
    }

    crate::on_each_host! {
        systemd_names_a_user_and_a_host,
        qt_paints_widgets_and_signals_across_threads,
        gtk_shows_a_window,
        ffmpeg_encodes_and_decodes_video,
        pygame_draws_and_exits,
        r_fits_a_model,
        node_runs_workers_and_webassembly,
    }
}

/// In the conda-forge environment at `CONDA_PREFIX`.
mod conda {
    use crate::common::Host;
    use crate::workload::{Workload, field, python};

    fn prefix() -> String {
        std::env::var("CONDA_PREFIX").expect("CONDA_PREFIX names no environment")
    }

    fn julia_compiles_throws_and_switches_tasks(host: Host) {
        let directory = format!("{}/lib", prefix());
        let flags = [
            &format!("-L{directory}"),
            &format!("-Wl,-rpath,{directory}"),
            "-ljulia",
        ];
        Workload::new(host).answers("julia.c", &flags, "338350");
    }

    fn pyarrow_queries_a_parquet_file(host: Host) {
        let finished = python(host, &prefix(), "use_pyarrow.py");
        assert_eq!(field(&finished, "total"), "4999950000");
    }

    fn pytorch_trains_a_network(host: Host) {
        let finished = python(host, &prefix(), "use_pytorch.py");
        assert_eq!(field(&finished, "xor"), "[0, 1, 1, 0]");
    }

    crate::on_each_host! {
        julia_compiles_throws_and_switches_tasks,
        pyarrow_queries_a_parquet_file,
        pytorch_trains_a_network,
    }
}
