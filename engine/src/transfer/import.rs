//! New messages, from a file or typed in. All are checked and stored before any is sent.

use std::{
    cell::Cell,
    fs::File,
    io::{self, Read},
};

use model::{Actor, ErrorKind, Job, Kind, Message, Request, Result};

use super::{as_utf8, bad_record, csv_file, json_file, spool::Spool};
use crate::{
    Engine,
    jobs::{Draft, misfit},
    store::json,
    triage::hash,
};

/// A 1 MiB message can take six times that once it is escaped as JSON.
const MAX_RECORD_BYTES: usize = 8 << 20;

pub fn check_file_size(bytes: u64) -> Result<()> {
    if bytes > 2 << 30 {
        Err(ErrorKind::TooLarge.error("The file is over 2 GiB.", "Split it, and import the parts."))
    } else {
        Ok(())
    }
}

type Each<'a> = &'a mut dyn FnMut(u64, Message) -> Result<()>;

/// Fails once too much has been read without a record ending.
struct Bounded<'a, R>(R, &'a Cell<usize>);

impl<R: Read> Read for Bounded<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.0.read(buffer)?;
        self.1.update(|pending| pending + length);
        if self.1.get() > MAX_RECORD_BYTES {
            Err(io::Error::other(
                "the record runs past 8 MiB, and SQS takes 1 MiB; a closing quote may be missing",
            ))
        } else {
            Ok(length)
        }
    }
}

fn read_file(file: impl Read, each: Each) -> Result<String> {
    let (pending, mut head) = (Cell::new(0), Vec::new());
    let mut text = Bounded(as_utf8(file), &pending);
    (&mut text)
        .take(1 << 16)
        .read_to_end(&mut head)
        .map_err(|error| bad_record(1, error))?;
    let mut each = |line, message| {
        pending.set(0);
        each(line, message)
    };
    let read = match head.trim_ascii_start().first() {
        None => {
            return Err(
                ErrorKind::Invalid.error("The file is empty.", "Check the export that made it.")
            );
        }
        // Under one column, the closing fence would be sent as a message.
        Some(b'`') => {
            return Err(bad_record(
                1,
                "it is a Markdown fence; remove it, and the one at the end",
            ));
        }
        Some(b'{' | b'[') => json_file::read,
        Some(_) => csv_file::read,
    };
    read(&head, head.chain(text), &mut each)
}

impl Engine {
    /// Previews sending every message in a file to `request.queue`.
    pub async fn preview_import(&self, actor: &Actor, request: Request, file: File) -> Result<Job> {
        check_file_size(file.metadata().map_or(0, |file| file.len()))?;
        let read = move |each: Each| {
            read_file(file, each).map(|form| Some(format!("The file was read as {form}.")))
        };
        self.preview_new(
            actor,
            Request {
                kind: Kind::Import,
                ..request
            },
            read,
        )
        .await
    }

    /// Previews sending these messages to `request.queue`.
    pub async fn preview_send(
        &self,
        actor: &Actor,
        request: Request,
        messages: Vec<Message>,
    ) -> Result<Job> {
        if !itertools::Itertools::all_unique(
            &mut messages
                .iter()
                .flat_map(|message| &message.deduplication_id),
        ) {
            return Err(ErrorKind::Invalid.error(
                "SQS would keep only the first of the messages that share a deduplication id.",
                "Leave it out, and each gets its own.",
            ));
        }
        let read = move |each: Each| {
            (1..)
                .zip(messages)
                .try_for_each(|(number, message)| each(number, message))
                .map(|()| None)
        };
        self.preview_new(
            actor,
            Request {
                kind: Kind::Send,
                ..request
            },
            read,
        )
        .await
    }

    async fn preview_new(
        &self,
        actor: &Actor,
        request: Request,
        read: impl FnOnce(Each) -> Result<Option<String>> + Send + 'static,
    ) -> Result<Job> {
        let mut draft = self.draft(actor, request).await?;
        if draft.cleared.queue.is_fifo() && draft.request.delay.is_some_and(|delay| delay > 0) {
            return Err(ErrorKind::Invalid.error(
                "A FIFO queue takes no delay on single messages.",
                "Leave the delay out.",
            ));
        }
        draft.survey_unread(self).await?;
        let engine = self.clone();
        let id = crate::blocking(move || {
            let mut spool = Spool::new(&engine.store.dir)?;
            let mut count = 0;
            // Two people importing one file mean one import. Two sends of one body mean two messages.
            let mut content = match draft.request.kind {
                Kind::Import => 0,
                _ => uuid::Uuid::new_v4().as_u128(),
            };
            let form = read(&mut |position, message| {
                let message = checked(&draft, position, message)?;
                count += 1;
                content = hash_with(content, &message);
                spool.push(&message)
            })?;
            draft.preview.count = count;
            for route in &mut draft.preview.routes {
                route.count = count;
            }
            draft.preview.notes.extend(form);
            spool.store(&engine.store.durable, draft, content)
        });
        self.job(actor, id.await?).await
    }
}

fn hash_with(earlier: u128, message: &Message) -> u128 {
    hash(&json(&(
        earlier,
        hash(&message.body),
        &message.attributes,
        &message.group,
        &message.trace_header,
    )))
}

/// The message as it is stored, named by its line or its number.
fn checked(draft: &Draft, position: u64, message: Message) -> Result<Message> {
    let from_file = draft.request.kind == Kind::Import;
    match flaw(draft, &message) {
        Some(why) if from_file => Err(bad_record(position, why)),
        Some(why) => Err(ErrorKind::Invalid.error(
            format!("Message {position} cannot be sent: {why}."),
            "Nothing was sent.",
        )),
        None => {
            let unit = if from_file { "line" } else { "message" };
            Ok(Message {
                id: format!("{unit} {position}"),
                source: None,
                ..message
            })
        }
    }
}

fn flaw(draft: &Draft, message: &Message) -> Option<String> {
    if message.masked {
        return Some("it comes from a masked export, so it is not the true message".into());
    }
    message.flaw().or_else(|| {
        let why = misfit(message, &draft.cleared.queue, draft.request.group.as_ref())?;
        Some(why.replacen("It", "it", 1).trim_end_matches('.').into())
    })
}

#[cfg(test)]
mod tests {
    use model::Attribute;

    use super::*;
    use crate::Format;

    fn read(file: impl AsRef<[u8]>) -> Result<Vec<Message>, String> {
        let mut all = Vec::new();
        let mut each = |_, message| {
            all.push(Message {
                id: String::new(),
                ..message
            });
            Ok(())
        };
        read_file(file.as_ref(), &mut each).map_err(|error| error.message)?;
        Ok(all)
    }

    #[test]
    fn files_as_people_save_them_read_like_clean_ones() {
        let clean = read("body,group\n\"a,1\",g\nż,h\n").unwrap();
        assert_eq!(
            (clean[0].body.as_str(), clean[1].group.as_deref()),
            ("a,1", Some("h"))
        );
        let utf16: Vec<u8> = "\u{feff}Body\tGroup\r\na,1\tg\r\nż\th"
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect();
        assert_eq!(read(utf16).unwrap(), clean);
        let variants = [
            "\u{feff}body,group\r\n\r\n\"a,1\",g\r\n,\r\nż,h",
            "body,group\n\"a,1\",g,\nż,h,\n",
            "group; body\ng; a,1\nh; ż\n",
            "Failed orders;\n\n BODY ;MessageGroupId\na,1;g\nż;h\n",
            "\u{feff}{\"body\":\"a,1\",\"group\":\"g\"}\r\n\r\n{\"Body\":\"\\u017c\",\"group\":\"h\"}",
            r#"[{"body":"a,1","group":"g"},{"MessageBody":"ż","MessageGroupId":"h"}]"#,
            r#"{"Messages":[{"Body":"a,1","ReceiptHandle":"r","Attributes":{"MessageGroupId":"g"}}]} {"Messages":[{"Body":"ż","Attributes":{"MessageGroupId":"h"}}]}"#,
            r#"{"Records":[{"body":"a,1","attributes":{"MessageGroupId":"g"},"messageAttributes":{}},{"body":"ż","attributes":{"MessageGroupId":"h"}}]}"#,
        ];
        variants
            .iter()
            .for_each(|file| assert_eq!(read(file).unwrap(), clean, "{file}"));
        assert_eq!(
            read(r#"[{"n": 9007199254740993}, "text"]"#)
                .unwrap()
                .iter()
                .map(|m| &*m.body)
                .collect::<Vec<_>>(),
            [r#"{"n": 9007199254740993}"#, "text"]
        );
    }

    #[test]
    fn quotes_are_text_in_a_tab_separated_file_that_quotes_nothing() {
        let messages = read("body\tgroup\n\"hello\" said Bob\tg\n5\" nails\tg\n").unwrap();
        assert_eq!(messages[0].body, "\"hello\" said Bob");
        assert_eq!(messages[1].body, "5\" nails");
        let from_a_spreadsheet = read("body\tgroup\n\"\"\"hello\"\" said Bob\"\tg\n").unwrap();
        assert_eq!(from_a_spreadsheet[0], messages[0]);
    }

    #[test]
    fn every_column_is_used_or_listed() {
        let file = "body,attribute.tenant,attr_code,,,größe\nx,acme,7,stray,,2\n";
        assert_eq!(read(file).unwrap()[0].attribute("tenant"), Some("acme"));
        assert_eq!(
            read_file(file.as_bytes(), &mut |_, _| Ok(())).unwrap(),
            "CSV separated by commas, ignoring the columns attr_code, number 4 (it has no heading), größe"
        );
    }

    #[test]
    fn a_bad_or_ambiguous_record_is_named_by_its_line() {
        let cases = [
            ("{\"body\":\"a\"}\n\n{\"body\":oops}", "Line 3"),
            (
                "[\n{\"body\":\"a\"},\n{\n\"id\":\"b\"\n}]",
                "Line 3 cannot be imported: it has no body",
            ),
            (
                "{\"to\":\"x\",\"body\":\"hello\"}",
                "could be a record or a whole payload",
            ),
            (
                "body\nok\n\na,b\n",
                "Line 4 cannot be imported: it has 2 cells",
            ),
            ("body\r\nok\r\n\r\na,b\r\n", "Line 4"),
            ("payload\nx", "no column headed"),
            (
                "body,group\na,g\n1 row\n",
                "Line 3 cannot be imported: it has no separator",
            ),
            (
                "group, body\ng, \"a\"\n",
                "a space comes before an opening quote",
            ),
            (" \n", "The file is empty"),
            ("```csv\nbody\na\n```\n", "Markdown fence"),
            (
                "body\na\n\"b\nc\nd\n",
                "Line 3 cannot be imported: a cell opens",
            ),
            (
                "body,group\r\n\"a,g\r\nb,g\r\n\"c\",g\r\n",
                "Line 2 cannot be imported: a cell opens",
            ),
            ("body\n\"a\"\"", "Line 2 cannot be imported: a cell opens"),
            (
                "body\n\"hello\" said Bob\n",
                "Line 2 cannot be imported: a cell opens",
            ),
            (
                "body\tgroup\n\"a\"\tg\n\"b\" c\tg\n",
                "Line 3 cannot be imported: a cell opens",
            ),
            (
                "body\nDear Anna,\n",
                "Line 2 cannot be imported: it has 2 cells",
            ),
            (
                "group,body\ng,Dear Anna,\n",
                "Line 2 cannot be imported: it has 3 cells",
            ),
            (
                "body,group\nHello, Anna,\nb,\n",
                "Line 2 cannot be imported: it has 3 cells",
            ),
            (
                "body,group\nb,\nHello, Anna,\n",
                "Line 3 cannot be imported: it has 3 cells",
            ),
            ("body,attr.a,attribute.a\nx,1,2\n", "two columns"),
            (
                "{\"body\":\"a\"}\n{\"body\":\n{\"body\":\"c\"}\n{\"body\":\"d\"}\n",
                "Line 2 cannot be imported: it ends before",
            ),
            (
                "{\"body\":\"a\"}\r\n{\"body\":\"b}\r\n{\"body\":\"c\"}",
                "Line 2 ",
            ),
            ("{\"body\":\"a\"}\n{\"body\":\"b\"\n\n", "Line 2 "),
            ("{\n\"body\": oops\n}", "(expected value on line 2)"),
        ];
        cases.iter().for_each(|(file, words)| {
            assert!(read(file).unwrap_err().contains(words), "{:?}", read(file))
        });
        assert!(
            read(format!("body\n\"{}", "x".repeat(9 << 20)))
                .unwrap_err()
                .contains("8 MiB")
        );
    }

    #[test]
    fn both_formats_round_trip_and_csv_runs_no_formula() {
        let message = |body: &str| Message {
            body: body.into(),
            attributes: [
                ("b".into(), Attribute::new("Binary.png", "AP8=")),
                ("SentTimestamp".into(), Attribute::new("Number", "1")),
            ]
            .into(),
            group: Some("-g".into()),
            trace_header: Some("Root=1".into()),
            ..Message::default()
        };
        let messages = ["=cmd()", "'=x", "'plain", " +1", "a\r\nb\"", "-5", " "].map(message);
        for format in [Format::Jsonl, Format::Csv] {
            let file = [
                format.header(),
                messages
                    .iter()
                    .flat_map(|message| format.record(message))
                    .collect(),
            ]
            .concat();
            assert_eq!(read(&file).unwrap(), messages);
        }
        assert!(
            String::from_utf8(Format::Csv.record(&messages[0]))
                .unwrap()
                .contains(",'=cmd(),")
        );
    }
}
