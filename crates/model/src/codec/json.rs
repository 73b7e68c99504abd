//! JSON that borrows its strings, so that a long history is copied once: into the request's bytes.

use std::borrow::Cow;

use lanyard_protocol::Attachment;
use serde_json::{Map, Value};

use super::escape::escape;

pub enum Json<'a> {
    /// Left out of an object.
    Absent,
    Bool(bool),
    Text(Cow<'a, str>),
    Value(Cow<'a, Value>),
    /// A string that holds the value as JSON.
    Stringified(&'a Value),
    DataUrl(&'a Attachment),
    List(Vec<Json<'a>>),
    Object(Vec<(&'a str, Json<'a>)>),
}

/// Like `json!` for one level of a [`Json`] object. A field that is `None` is left out.
macro_rules! object {
    ($($key:tt: $value:expr),* $(,)?) => {
        $crate::codec::json::Json::Object(vec![$(($key, $crate::codec::json::Json::from($value))),*])
    };
}
pub(crate) use object;

impl<'a> Json<'a> {
    /// A list, or nothing if it would be empty.
    pub fn some(items: impl IntoIterator<Item = Json<'a>>) -> Self {
        let items: Vec<_> = items.into_iter().collect();
        if items.is_empty() { Self::Absent } else { Self::List(items) }
    }

    pub fn has(&self, key: &str) -> bool {
        matches!(self, Self::Object(fields) if fields.iter().any(|(name, _)| *name == key))
    }

    /// Adds a field to an object.
    pub fn add(&mut self, key: &'a str, value: impl Into<Json<'a>>) {
        if let Self::Object(fields) = self {
            fields.push((key, value.into()));
        }
    }

    pub fn write(&self, out: &mut Vec<u8>) {
        match self {
            Self::Absent => out.extend(b"null"),
            Self::Bool(value) => write_value(&Value::Bool(*value), out),
            Self::Text(text) => write_string(&[text], out),
            Self::Value(value) => write_value(value, out),
            Self::Stringified(value) => write_string(&[&serde_json::to_string(value).unwrap_or_default()], out),
            Self::DataUrl(file) => write_string(&["data:", &file.mime, ";base64,", &file.base64], out),
            Self::List(items) => write_all(*b"[]", items, out, Self::write),
            Self::Object(fields) => write_object(fields, out),
        }
    }
}

pub fn write_object<'a>(fields: impl IntoIterator<Item = &'a (&'a str, Json<'a>)>, out: &mut Vec<u8>) {
    let present = fields.into_iter().filter(|(_, value)| !matches!(value, Json::Absent));
    write_all(*b"{}", present, out, |(key, value), out| {
        write_string(&[key], out);
        out.push(b':');
        value.write(out);
    });
}

fn write_all<T>(
    [open, close]: [u8; 2],
    items: impl IntoIterator<Item = T>,
    out: &mut Vec<u8>,
    write: impl Fn(T, &mut Vec<u8>),
) {
    out.push(open);
    for (index, item) in items.into_iter().enumerate() {
        out.extend((index > 0).then_some(b','));
        write(item, out);
    }
    out.push(close);
}

fn write_string(pieces: &[&str], out: &mut Vec<u8>) {
    out.push(b'"');
    pieces.iter().for_each(|piece| escape(piece, out));
    out.push(b'"');
}

fn write_value(value: &Value, out: &mut Vec<u8>) {
    serde_json::to_writer(out, value).expect("a JSON value can always be written to memory");
}

macro_rules! convert {
    ($($from:ty => |$value:ident| $json:expr,)*) => {
        $(impl<'a> From<$from> for Json<'a> {
            fn from($value: $from) -> Self {
                $json
            }
        })*
    };
}

convert! {
    bool => |value| Json::Bool(value),
    &'a str => |text| Json::Text(text.into()),
    &'a String => |text| Json::Text(text.into()),
    String => |text| Json::Text(text.into()),
    &'a Cow<'_, str> => |text| Json::Text(Cow::Borrowed(text)),
    &'a Value => |value| Json::Value(Cow::Borrowed(value)),
    Cow<'a, Value> => |value| Json::Value(value),
    Vec<Json<'a>> => |items| Json::List(items),
}

impl<'a, T: Into<Json<'a>>> From<Option<T>> for Json<'a> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Absent, Into::into)
    }
}

/// Sets the field at a dotted path, making the objects on the way. Null sets nothing.
pub fn set(object: &mut Map<String, Value>, path: &str, value: impl Into<Value>) {
    let value = value.into();
    if !value.is_null() {
        let nested = path.rsplit('.').fold(value, |inner, key| Map::from_iter([(key.to_owned(), inner)]).into());
        nested.as_object().into_iter().for_each(|nested| merge(object, nested));
    }
}

/// Removes the field at a dotted path, and tells whether it was there.
pub fn remove(object: &mut Map<String, Value>, path: &str) -> bool {
    match path.split_once('.') {
        Some((key, rest)) => {
            object.get_mut(key).and_then(Value::as_object_mut).is_some_and(|inner| remove(inner, rest))
        }
        None => object.shift_remove(path).is_some(),
    }
}

/// Lays `over` on `base`, object by object. Null removes a field.
pub fn merge(base: &mut Map<String, Value>, over: &Map<String, Value>) {
    for (key, value) in over {
        match (base.get_mut(key), value) {
            (Some(Value::Object(inner)), Value::Object(over)) => merge(inner, over),
            (_, Value::Null) => drop(base.shift_remove(key)),
            _ => drop(base.insert(key.clone(), value.clone())),
        }
    }
}

/// Reads a provider's JSON, in which any field may be missing or null.
pub trait Lenient {
    fn text(&self) -> &str;
    fn count(&self) -> u64;
    fn items(&self) -> &[Value];
}

impl Lenient for Value {
    fn text(&self) -> &str {
        self.as_str().unwrap_or_default()
    }

    /// Capped, so that sums of whatever a server reports cannot overflow.
    fn count(&self) -> u64 {
        self.as_u64().unwrap_or_default().min(u32::MAX.into())
    }

    fn items(&self) -> &[Value] {
        self.as_array().map_or(&[], Vec::as_slice)
    }
}
