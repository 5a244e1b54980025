//! The `numawatch` program.

fn main() -> std::process::ExitCode {
    numawatch::main()
}
