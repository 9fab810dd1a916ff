//! S3, as far as reading an object by its path.

use percent_encoding::percent_decode_str;

use crate::{
    World,
    wire::{Answer, Refused, Response, refuse, respond},
};

pub(crate) fn get_object(world: &World, path: &str) -> Answer {
    let name = percent_decode_str(path.trim_start_matches('/')).decode_utf8_lossy();
    let object = world
        .objects
        .get(&*name)
        .ok_or_else(|| refuse("NoSuchKey", "The specified key does not exist."))?;
    Ok(respond(200, &[], object.clone()))
}

pub(crate) fn error(no: &Refused) -> Response {
    let body = format!(
        "<Error><Code>{}</Code><Message>{}</Message></Error>",
        no.code, no.message
    );
    respond(no.status, &[("content-type", "application/xml")], body)
}
