//! The manual's references to the tree.

use std::fs;
use std::path::Path;

use crate::support::{files_under, in_checkout};

/// The targets of a Markdown page's links, other than those to web sites.
fn local_links(page: &str) -> Vec<&str> {
    let mut links = Vec::new();
    for rest in page.split("](").skip(1) {
        if let Some((link, _)) = rest.split_once(')')
            && !link.contains("://")
        {
            links.push(link);
        }
    }
    links
}

/// Whether a Markdown page has a heading that `#anchor` leads to.
fn has_heading(page: &Path, anchor: &str) -> bool {
    for line in fs::read_to_string(page).unwrap().lines() {
        let words = line.trim_start_matches(['#', ' ']).replace(['`', ','], "");
        if line.starts_with('#') && words.to_lowercase().replace(' ', "-") == anchor {
            return true;
        }
    }
    false
}

#[test]
fn every_link_leads_to_a_file_and_heading() {
    let mut pages = files_under(&in_checkout("docs"));
    pages.retain(|page| page.extension().is_some_and(|extension| extension == "md"));
    pages.push(in_checkout("README.md"));
    for page in pages {
        for link in local_links(&fs::read_to_string(&page).unwrap()) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let is_found = target.exists() && (anchor.is_empty() || has_heading(&target, anchor));
            assert!(is_found, "{}: {link}", page.display());
        }
    }
}

/// The words in backquotes in the last column of a page's tables.
fn names_in_last_column(page: &str) -> Vec<&str> {
    let mut names = Vec::new();
    for line in page.lines() {
        if let Some(row) = line.strip_suffix(" |") {
            let last_cell = row.rsplit('|').next().unwrap();
            names.extend(last_cell.split('`').skip(1).step_by(2));
        }
    }
    names
}

#[test]
fn every_test_that_the_reliability_page_names_exists() {
    let mut code = String::new();
    for folder in ["src", "tests"] {
        for file in files_under(&in_checkout(folder)) {
            code += &fs::read_to_string(file).unwrap_or_default();
        }
    }
    let names = names_in_last_column(include_str!("../../docs/reliability.md"));
    assert!(names.len() > 27);
    for name in names {
        assert!(
            code.contains(&format!("fn {name}(")) || code.contains(&format!("def {name}(")),
            "{name}"
        );
    }
}
