//! Copies the manual's pages for rustdoc, which can reach neither their pictures nor the pages that they link to.

use std::path::Path;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=docs");
    let out = env::var_os("OUT_DIR").unwrap_or_default();
    // A vendored copy may come without the manual, and only rustdoc needs it.
    let pages =
        fs::read_dir("docs").into_iter().flatten().flatten().filter_map(|file| file.file_name().into_string().ok());
    let pages: Vec<String> = pages.filter(|name| name.ends_with(".md")).collect();
    for page in &pages {
        let mut text = String::new();
        for line in fs::read_to_string(format!("docs/{page}"))?.lines() {
            text += &match line.strip_prefix("![").and_then(|line| line.strip_suffix(')')?.split_once("](")) {
                Some((label, file)) => {
                    let svg = fs::read_to_string(format!("docs/{file}"))?;
                    let inline = svg.replacen("<svg", r#"<svg style="max-width: 100%; height: auto""#, 1);
                    format!(r#"<div role="img" aria-label="{label}">{inline}</div>"#)
                }
                None => pages.iter().fold(line.to_owned(), |line, other| {
                    let module = other.trim_end_matches(".md").replace('-', "_");
                    line.replace(&format!("]({other})"), &format!("](crate::manual::{module})"))
                }),
            };
            text.push('\n');
        }
        fs::write(Path::new(&out).join(page), text)?;
    }
    Ok(())
}
