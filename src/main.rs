/// A large function is millions of small allocations, and glibc's allocator slows down as they pile up.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    hybridizer::cli::main()
}
