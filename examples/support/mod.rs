//! What the examples share: reading a user's table, reporting errors, and a place for pictures.

#![allow(dead_code, unused_imports, reason = "each example uses a part of this module")]

mod cells;
mod table;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

pub use cells::Kind;
pub use table::Table;

pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// Runs an example on the program's arguments, and prints any error as a sentence.
pub fn run(example: impl FnOnce(&[String]) -> Result<()>) -> ExitCode {
    // Else `println!` panics once a reader such as `head` has closed the pipe.
    sigpipe::reset();
    let arguments: Vec<String> = std::env::args_os().skip(1).map(|text| text.to_string_lossy().into()).collect();
    example(&arguments)
        .inspect_err(|error| eprintln!("error: {error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

/// Writes `NAME.svg` in the folder that the variable `PICTURES` names, or else in `target/pictures`.
pub fn save_picture(name: &str, svg: &str) -> Result<()> {
    let default = || Path::new(env!("CARGO_MANIFEST_DIR")).join("target/pictures");
    let folder = std::env::var_os("PICTURES").map_or_else(default, PathBuf::from);
    let path = folder.join(format!("{name}.svg"));
    let written = std::fs::create_dir_all(folder).and_then(|()| std::fs::write(&path, svg));
    written.map_err(|error| format!("can't write {}: {error}", path.display()))?;
    println!("wrote {}", path.display());
    Ok(())
}
