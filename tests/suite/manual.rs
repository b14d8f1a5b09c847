//! The links between the manual's pages.

use std::fs;
use std::path::{Path, PathBuf};

use crate::rig::repository;

fn pages_in(folder: &str) -> impl Iterator<Item = PathBuf> {
    let files = fs::read_dir(repository(folder)).unwrap().map(|entry| entry.unwrap().path());
    files.filter(|path| path.extension().is_some_and(|extension| extension == "md"))
}

/// Without its blocks of code.
fn prose_of(page: &Path) -> String {
    fs::read_to_string(page).unwrap().split("```").step_by(2).collect()
}

/// As GitHub makes them.
fn anchors_of(page: &Path) -> Vec<String> {
    let anchor = |line: &str| {
        let heading = line.strip_prefix('#')?.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        Some(heading.replace(|letter: char| !letter.is_alphanumeric() && !"-_".contains(letter), ""))
    };
    prose_of(page).lines().filter_map(anchor).collect()
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let mut broken = Vec::new();
    let mut links = 0;
    for page in ["", "docs", "docs/guides"].into_iter().flat_map(pages_in) {
        let prose = prose_of(&page);
        let targets = prose.split("](").skip(1).filter_map(|rest| rest.split(')').next());
        for target in targets.filter(|target| !target.contains("://")) {
            let (file, anchor) = target.split_once('#').unwrap_or((target, ""));
            let file = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            links += 1;
            if !file.exists() || !anchor.is_empty() && !anchors_of(&file).contains(&anchor.into()) {
                broken.push(format!("{}: {target}", page.display()));
            }
        }
    }
    assert!(links > 100 && broken.is_empty(), "{broken:#?}");
}
