//! One wording for numbers, sizes and spans, on pages and in the terminal.

/// `1,204`
pub fn count(n: impl ToString) -> String {
    let digits = n.to_string();
    let mut grouped = String::new();
    for (at, digit) in digits.chars().enumerate() {
        if grouped.ends_with(|c: char| c.is_ascii_digit()) && (digits.len() - at).is_multiple_of(3)
        {
            grouped.push(',');
        }
        grouped.push(digit);
    }
    grouped
}

/// `1 queue`, `2 queues`
pub fn plural(n: impl ToString, noun: &str) -> String {
    let n = count(n);
    format!("{n} {noun}{}", if n == "1" { "" } else { "s" })
}

pub fn messages(n: impl ToString) -> String {
    plural(n, "message")
}

/// A span in its largest fitting unit: `45 s`, `12 min`, `19 h`, `4 days`.
pub fn span(seconds: i64) -> String {
    match seconds.max(0) {
        s @ ..120 => format!("{s} s"),
        s @ ..7200 => format!("{} min", (s + 30) / 60),
        s @ ..172_800 => format!("{} h", (s + 1800) / 3600),
        s => format!("{} days", (s + 43_200) / 86_400),
    }
}

pub fn millis(ms: f64) -> String {
    match ms {
        ..10.0 => format!("{ms:.1} ms"),
        ..1000.0 => format!("{ms:.0} ms"),
        _ => format!("{:.1} s", ms / 1000.0),
    }
}

pub fn bytes(n: u64) -> String {
    match n {
        ..1024 => format!("{n} B"),
        1024..0x10_0000 => format!("{} KiB", n / 1024),
        0x10_0000..0x4000_0000 => format!("{:.1} MiB", n as f64 / 1_048_576.0),
        _ => format!("{:.1} GiB", n as f64 / 1_073_741_824.0),
    }
}

pub fn percent(share: f64) -> String {
    if share > 0.0 && share < 0.1 {
        format!("{:.1}%", share * 100.0)
    } else {
        format!("{:.0}%", share * 100.0)
    }
}

/// At most `most` characters, with an ellipsis where it was cut.
pub fn clip(text: &str, most: usize) -> String {
    text.char_indices()
        .nth(most)
        .map_or_else(|| text.into(), |(at, _)| format!("{}…", &text[..at]))
}

/// The name in a queue's or a function's ARN, with any alias or version.
pub fn target(arn: &str) -> &str {
    match arn.split_once(":function:") {
        Some((_, function)) => function,
        None => crate::short_name(arn),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_read_as_people_write_them() {
        assert_eq!(
            [count(0), count(999), count(1204), count(-120_000)],
            ["0", "999", "1,204", "-120,000"]
        );
        assert_eq!(
            [span(45), span(700), span(68_400), span(345_600)],
            ["45 s", "12 min", "19 h", "4 days"]
        );
        assert_eq!(clip("żółw", 2), "żó…");
    }
}
