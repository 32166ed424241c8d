//! The manual's references to the tree.

use std::fs;
use std::path::{Path, PathBuf};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn files_under(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] }).collect()
}

#[test]
fn every_link_leads_to_a_file_and_heading() {
    let pages = files_under(&Path::new(ROOT).join("docs")).into_iter();
    let pages = pages.filter(|page| page.extension().is_some_and(|ending| ending == "md"));
    for page in pages.chain([Path::new(ROOT).join("README.md")]) {
        let text = fs::read_to_string(&page).unwrap();
        let links = text.split("](").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0));
        for link in links.filter(|link| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let is_heading = |line: &str| {
                let words = line.trim_start_matches(['#', ' ']).replace(['`', ','], "");
                line.starts_with('#') && words.to_lowercase().replace(' ', "-") == anchor
            };
            let found =
                anchor.is_empty() || fs::read_to_string(&target).unwrap().lines().any(is_heading);
            assert!(target.exists() && found, "{}: {link}", page.display());
        }
    }
}

#[test]
fn every_test_that_the_reliability_page_names_exists() {
    let sources =
        ["src", "tests"].iter().flat_map(|folder| files_under(&Path::new(ROOT).join(folder)));
    let code: String = sources.filter_map(|path| fs::read_to_string(path).ok()).collect();
    let page = include_str!("../../docs/reliability.md");
    let last_cells = page.lines().filter_map(|row| row.strip_suffix(" |")?.rsplit('|').next());
    let names: Vec<&str> = last_cells.flat_map(|cell| cell.split('`').skip(1).step_by(2)).collect();
    assert!(names.len() > 27);
    for name in names {
        assert!(
            code.contains(&format!("fn {name}(")) || code.contains(&format!("def {name}(")),
            "{name}"
        );
    }
}
