fn main() -> std::process::ExitCode {
    necessary_door::main()
}
