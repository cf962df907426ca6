//! Constructors and destructors.

use crate::common::is_mapped;
use crate::common::stage::{Exports, events, on_both_loaders};

#[test]
fn constructors_run_dependencies_first_and_the_last_close_undoes_them() {
    on_both_loaders(
        |stage| {
            stage.noisy("base", "", &[]);
            stage.noisy("left", "", &["-lbase"]);
            stage.noisy("right", "", &["-lbase"]);
            stage.noisy("top", "", &["-lbase", "-lleft", "-lright"]);
        },
        |loader| {
            drop(loader.open("./libtop.so"));
            assert_eq!(events(), "+base +right +left +top -top -left -right -base");

            let handles = ["./libleft.so", "./libtop.so", "./libtop.so"];
            let [left, top, again] = handles.map(|name| loader.open(name));
            drop(top);
            assert_eq!(events(), "+base +left +right +top");
            drop(again);
            assert_eq!(events(), "-top -right");
            assert!(is_mapped("libbase.so") && !is_mapped("libright.so"));
            drop(left);
            assert_eq!(events(), "-left -base");
            assert!(!is_mapped("libbase.so"));
        },
    );
}

#[test]
fn init_comes_before_the_array_and_fini_after_the_reversed_array() {
    let source = r#"
        void first(void) { note("init:"); }
        void last(void) { note("fini:"); }
        __attribute__((constructor(200))) static void early(void) { note("early:"); }
        __attribute__((destructor(200))) static void late(void) { note("late:"); }"#;
    on_both_loaders(
        |stage| _ = stage.noisy("x", source, &["-Wl,-init,first,-fini,last"]),
        |loader| {
            drop(loader.open("./libx.so"));
            assert_eq!(events(), "init:x early:x +x -x late:x fini:x");
        },
    );
}

#[test]
fn constructor_is_given_the_arguments_and_the_environment() {
    let source = "
        extern char **environ;
        static int count; static char **values, **variables;
        __attribute__((constructor)) static void keep(int argc, char **argv, char **envp) {
            count = argc, values = argv, variables = envp;
        }
        int argument_count(void) { return variables == environ && !values[count] ? count : -1; }
        const char *first_argument(void) { return values[1]; }";
    on_both_loaders(
        |stage| _ = stage.c("libkeep.so", source, &[]),
        |loader| {
            let library = loader.open("./libkeep.so");
            assert_eq!(
                library.call("argument_count") as usize,
                std::env::args().len()
            );
            assert_eq!(
                library.call_text("first_argument", ""),
                std::env::args().nth(1)
            );
        },
    );
}
