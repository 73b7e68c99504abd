//! The OpenAPI 3.1 document, made from the table of routes.

use schemars::SchemaGenerator;
use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

use crate::api::{Failure, Route, Table, reads_query};

pub fn document(table: &Table) -> Value {
    let settings =
        SchemaSettings::draft2020_12().with(|settings| settings.definitions_path = "/components/schemas".into());
    let mut outputs = settings.clone().for_serialize().into_generator();
    // What is required differs between reading and writing a type, so inputs share no definitions.
    let mut inputs = settings.with(|settings| settings.inline_subschemas = true).into_generator();
    let mut paths = json!({});
    for route in &table.0 {
        paths[route.path][route.method.as_str().to_lowercase()] = operation(route, &mut inputs, &mut outputs);
    }
    json!({
        "openapi": "3.1.0",
        "info": {"title": "Lanyard", "version": env!("CARGO_PKG_VERSION")},
        "security": [{"password": []}],
        "paths": paths,
        "components": {
            "schemas": outputs.take_definitions(true),
            "securitySchemes": {"password": {"type": "http", "scheme": "basic"}},
        },
    })
}

fn operation(route: &Route, inputs: &mut SchemaGenerator, outputs: &mut SchemaGenerator) -> Value {
    let parameter = |name: &str, place: &str, required: bool, schema: &Value| json!({"name": name, "in": place, "required": required, "schema": schema});
    let text = json!({"type": "string"});
    let in_path = route.path.split('/').filter_map(|segment| segment.strip_prefix('{')?.strip_suffix('}'));
    let mut parameters: Vec<Value> = in_path.map(|name| parameter(name, "path", true, &text)).collect();
    parameters.push(parameter("directory", "query", false, &text));

    let (status, success) = (route.output)(outputs);
    let failure = json!({"description": "Failure", "content": {"application/json": {"schema": outputs.subschema_for::<Failure>()}}});
    let mut operation = json!({"summary": route.summary, "responses": {status: success, "default": failure}});

    let input = (route.input)(inputs).to_value();
    if reads_query(&route.method) {
        let is_required = |name: &str| input["required"].as_array().is_some_and(|names| names.contains(&name.into()));
        let fields = input["properties"].as_object().into_iter().flatten();
        parameters.extend(fields.map(|(name, schema)| parameter(name, "query", is_required(name), schema)));
    } else {
        operation["requestBody"] = json!({"content": {"application/json": {"schema": input}}});
    }
    operation["parameters"] = parameters.into();
    operation
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_reference_resolves_and_types_reach_the_document() {
        let document = document(&crate::routes::all());
        for reference in document.to_string().split("\"$ref\":\"#").skip(1) {
            let pointer = reference.split('"').next().unwrap();
            assert!(document.pointer(pointer).is_some(), "{pointer}");
        }
        let prompt = &document["paths"]["/session/{sessionID}/message"]["post"];
        assert_eq!(prompt["requestBody"]["content"]["application/json"]["schema"]["required"], json!(["parts"]));
        assert_eq!(prompt["parameters"][0]["name"], "sessionID");
        assert!(document["components"]["schemas"]["Session"]["properties"]["projectID"].is_object());
    }
}
