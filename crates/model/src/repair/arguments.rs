//! A call's arguments, made to fit the tool's schema.

use serde_json::{Map, Value};

use super::{only, same_name};
use crate::codec::json::Lenient;

/// The arguments as an object, or why they are not one. Nothing is ever added to complete them.
pub fn parse(text: &str) -> Result<Value, String> {
    if text.trim().is_empty() {
        return Ok(Map::new().into());
    }
    match parse_json(text).map_err(|error| error.to_string())? {
        object @ Value::Object(_) => Ok(object),
        Value::Null => Ok(Map::new().into()),
        Value::String(twice) => parse_json(&twice).ok().filter(Value::is_object).ok_or_else(|| "it is a string".into()),
        _ => Err("it is another kind of value".into()),
    }
}

/// JSON in which strings may hold real line breaks and tabs.
pub fn parse_json(text: &str) -> serde_json::Result<Value> {
    serde_json::from_str(text).or_else(|error| serde_json::from_str(&escape_controls(text)).map_err(|_| error))
}

fn escape_controls(text: &str) -> String {
    let (mut in_string, mut escaped) = (false, false);
    let mut mended = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '\n' if in_string && !escaped => mended.push_str("\\n"),
            '\r' if in_string && !escaped => mended.push_str("\\r"),
            '\t' if in_string && !escaped => mended.push_str("\\t"),
            _ => mended.push(c),
        }
        in_string ^= c == '"' && !escaped;
        escaped = c == '\\' && !escaped;
    }
    mended
}

/// Leaves alone whatever already fits, and whatever could be read in more than one way.
pub fn coerce(value: &mut Value, schema: &Value) {
    let allowed =
        |value: &Value| alternatives(schema).find(|alternative| types(alternative).any(|kind| is_of_type(value, kind)));
    if allowed(value).is_none() {
        let reading = match &*value {
            Value::String(text) if ["True", "False"].contains(&text.as_str()) => Some((text == "True").into()),
            Value::String(text) => parse_json(text).ok(),
            Value::Number(number) if number.is_f64() => {
                number.as_f64().filter(|n| n.fract() == 0.0 && n.abs() < 1e15).map(|n| (n as i64).into())
            }
            Value::Number(_) | Value::Bool(_) => Some(value.to_string().into()),
            _ => None,
        };
        let Some(reading) = reading.filter(|reading| allowed(reading).is_some()) else { return };
        *value = reading;
    }
    let fitting = alternatives(schema).filter(|alternative| types(alternative).any(|kind| is_of_type(value, kind)));
    match (only(fitting), value) {
        (Some(schema), Value::Object(fields)) => coerce_fields(fields, schema),
        (Some(schema), Value::Array(items)) => items.iter_mut().for_each(|item| coerce(item, &schema["items"])),
        _ => {}
    }
}

fn coerce_fields(fields: &mut Map<String, Value>, schema: &Value) {
    let Some(properties) = schema["properties"].as_object() else { return };
    let strangers: Vec<String> = fields.keys().filter(|name| !properties.contains_key(*name)).cloned().collect();
    for stranger in strangers {
        let meant = only(properties.keys().filter(|name| same_name(name, &stranger)))
            .filter(|name| !fields.contains_key(*name));
        if let Some((meant, value)) = meant.and_then(|meant| Some((meant, fields.shift_remove(&stranger)?))) {
            fields.insert(meant.clone(), value);
        }
    }
    fields.retain(|name, value| {
        let Some(property) = properties.get(name) else { return true };
        coerce(value, property);
        // Null for an optional field that cannot be null means that it was left out.
        let mut kinds = alternatives(property).flat_map(types).peekable();
        let nullable = kinds.peek().is_none() || kinds.any(|kind| kind == "null");
        !value.is_null() || nullable || schema["required"].items().iter().any(|required| required == name)
    });
}

fn alternatives(schema: &Value) -> impl Iterator<Item = &Value> {
    [schema].into_iter().chain(schema["anyOf"].items()).chain(schema["oneOf"].items())
}

fn types(schema: &Value) -> impl Iterator<Item = &str> {
    [&schema["type"]].into_iter().chain(schema["type"].items()).filter_map(Value::as_str)
}

fn is_of_type(value: &Value, kind: &str) -> bool {
    match value {
        Value::Null => kind == "null",
        Value::Bool(_) => kind == "boolean",
        Value::Number(number) => kind == "number" || (kind == "integer" && !number.is_f64()),
        Value::String(_) => kind == "string",
        Value::Array(_) => kind == "array",
        Value::Object(_) => kind == "object",
    }
}
