#[global_allocator]
static ALLOCATOR: necessary_door::Allocator = necessary_door::Allocator;

fn main() -> std::process::ExitCode {
    necessary_door::main()
}
