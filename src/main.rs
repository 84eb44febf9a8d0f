fn main() -> std::process::ExitCode {
    hybridizer::cli::main()
}
