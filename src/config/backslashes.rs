//! Finds the backslashes that a properties file would not read as they were meant.

/// The numbers of the lines with one that would be dropped from a name or a path, or that follows a drive's letter.
pub fn stray_backslashes(text: &str) -> Vec<usize> {
    let mut is_continued = false;
    let mut stray = Vec::new();
    for (number, line) in (1..).zip(text.lines()) {
        if is_continued || !line.trim_start().starts_with(['#', '!']) {
            stray.extend(has_stray(line).then_some(number));
            is_continued = line.chars().rev().take_while(|last| *last == '\\').count() % 2 == 1;
        }
    }
    stray
}

fn has_stray(line: &str) -> bool {
    let is_drive = |before: &str| {
        let mut letters = before.strip_suffix(':').unwrap_or_default().chars().rev();
        letters.next().is_some_and(|letter| letter.is_ascii_alphabetic())
            && !letters.next().is_some_and(char::is_alphanumeric)
    };
    let mut letters = line.char_indices();
    while let Some((place, _)) = letters.find(|(_, letter)| *letter == '\\') {
        let escaped = letters.next().map(|(_, letter)| letter).filter(|letter| letter.is_alphanumeric());
        if escaped.is_some_and(|letter| !"tnrfu".contains(letter) || is_drive(&line[..place])) {
            return true;
        }
    }
    false
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_or_a_name_with_single_backslashes_is_found_and_an_escape_is_not() {
        for stray in
            [r"a = C:\new.cmd", r"a=c:\temp", r"a = Server=host\SQLEXPRESS", r"a = \\server\share", r"a = x\受注"]
        {
            assert_eq!(stray_backslashes(stray), [1], "{stray}");
        }
        for meant in [r"a = C:\\jobs\\new.cmd", r"a = Note:\nx\t\u00e9", r"a\ b\=c = \#", r"# C:\jobs", "a = C:/jobs"] {
            assert_eq!(stray_backslashes(meant), [0; 0], "{meant}");
        }
        assert_eq!(stray_backslashes("a = x \\\r\n # C:\\jobs\r\n# C:\\jobs"), [2]);
    }
}
