//! Runs a template's tree. As on AWS, a reference to nothing is written as nothing.

use indexmap::IndexMap;
use serde_json::json;

use crate::{
    Input, Rendered, Result, Template, fail,
    methods::Patterns,
    syntax::{Expression, Node, Operator, Reference, Step},
    value::{Heap, Members, STEP_BYTES, Value},
};

/// AWS ends a loop after this many turns, and drops the other items. Here that is an error.
const MAX_TURNS: usize = 1000;
/// So many blocks of `#define` can run within each other.
const MAX_OPEN_BLOCKS: usize = 4;
const OVERRIDES: [&str; 2] = ["requestOverride", "responseOverride"];

pub struct Renderer<'a> {
    pub input: &'a dyn Input,
    pub patterns: &'a Patterns,
    pub heap: Heap,
    variables: IndexMap<&'a str, Value>,
    /// A variable hides the block of its name.
    blocks: IndexMap<&'a str, &'a [Node]>,
    open_blocks: usize,
}

#[derive(PartialEq)]
enum Flow {
    Next,
    Break,
    Stop,
}

pub fn render(template: &Template, input: &dyn Input) -> Result<Rendered> {
    let mut renderer = Renderer {
        input,
        patterns: &template.patterns,
        heap: Heap::default(),
        variables: IndexMap::new(),
        blocks: IndexMap::new(),
        open_blocks: 0,
    };
    let (mut text, mut overrides) = (String::new(), serde_json::Value::Null);
    renderer.run(&template.nodes, &mut text)?;
    if let Some(&Value::Map(context)) = renderer.variables.get("context") {
        for name in OVERRIDES {
            let set = renderer.heap.maps[context].get(name).cloned().unwrap_or_default();
            overrides[name] = serde_json::from_str(&renderer.heap.json(&set)?).unwrap_or_default();
        }
    }
    Ok(Rendered { text, overrides })
}

impl<'a> Renderer<'a> {
    fn run(&mut self, nodes: &'a [Node], text: &mut String) -> Result<Flow> {
        for node in nodes {
            match self.run_one(node, text)? {
                Flow::Next => {}
                other => return Ok(other),
            }
        }
        Ok(Flow::Next)
    }

    fn run_one(&mut self, node: &'a Node, text: &mut String) -> Result<Flow> {
        match node {
            Node::Text(own) => self.heap.count(own.len()).map(|()| *text += own)?,
            Node::Reference(Reference { name, steps }) => {
                let value = self.follow(name, steps)?;
                *text += &self.heap.shown(&value)?;
            }
            Node::Set(reference, expression) => self.evaluate(expression).and_then(|it| self.set(reference, it))?,
            Node::If(branches) => {
                for (condition, body) in branches {
                    if self.evaluate(condition)?.is_true() {
                        return self.run(body, text);
                    }
                }
            }
            Node::Foreach { name, items, body } => return self.run_loop(name, items, body, text),
            Node::Define(name, body) => {
                self.variables.swap_remove(&**name);
                self.blocks.insert(name, body);
            }
            Node::Break => return Ok(Flow::Break),
            Node::Stop => return Ok(Flow::Stop),
        }
        Ok(Flow::Next)
    }

    fn run_loop(&mut self, name: &'a str, items: &'a Expression, body: &'a [Node], text: &mut String) -> Result<Flow> {
        let items = match self.evaluate(items)? {
            Value::List(at) => self.heap.lists[at].clone(),
            Value::Map(at) => self.heap.maps[at].values().cloned().collect(),
            _ => Vec::new(),
        };
        self.heap.count(items.len() * STEP_BYTES)?;
        let names = [name, "foreach", "velocityCount", "velocityHasNext"];
        let (outer, mut flow) = (names.map(|name| self.variables.get(name).cloned().unwrap_or_default()), Flow::Next);
        for (index, item) in items.iter().enumerate() {
            if index == MAX_TURNS {
                return fail(format!("a #foreach has over {MAX_TURNS} items"));
            }
            let (count, has_next) = (Value::number(index + 1), Value::Boolean(index + 1 < items.len()));
            let turn = [
                ("index", Value::number(index)),
                ("count", count.clone()),
                ("first", Value::Boolean(index == 0)),
                ("last", Value::Boolean(!has_next.is_true())),
                ("hasNext", has_next.clone()),
                ("parent", outer[1].clone()),
            ];
            let turn = self.heap.map(turn.into_iter().map(|(name, value)| (name.into(), value)).collect())?;
            self.variables.extend(names.into_iter().zip([item.clone(), turn, count, has_next]));
            flow = self.run(body, text)?;
            if flow != Flow::Next {
                break;
            }
        }
        self.variables.extend(names.into_iter().zip(outer));
        Ok(if flow == Flow::Stop { flow } else { Flow::Next })
    }

    fn set(&mut self, Reference { name, steps }: &'a Reference, value: Value) -> Result<()> {
        let Some((last, steps)) = steps.split_last() else {
            self.variables.insert(name, value);
            return Ok(());
        };
        let owner = self.follow(name, steps)?;
        let key = match last {
            Step::Property(key) => self.heap.text(key)?,
            Step::Index(index) => self.evaluate(index)?,
            Step::Call(method, _) => return fail(format!("the result of {method}() can't be set")),
        };
        self.call(&owner, if let Value::List(_) = owner { "set" } else { "put" }, &[key, value]).map(drop)
    }

    fn variable(&mut self, name: &'a str) -> Result<Value> {
        if let Some(value) = self.variables.get(name) {
            return Ok(value.clone());
        } else if let Some(&body) = self.blocks.get(name) {
            return self.run_block(body);
        }
        let given = match name {
            "input" => return Ok(Value::Input),
            "util" => return Ok(Value::Util),
            // AWS does not document this one, but many templates use it.
            "method" => json!({ "request": self.input.parameters() }),
            "stageVariables" => self.input.stage_variables(),
            "context" => {
                let mut context = self.input.context();
                context[OVERRIDES[0]] = json!({ "header": {}, "path": {}, "querystring": {} });
                context[OVERRIDES[1]] = json!({ "header": {} });
                context
            }
            _ => return Ok(Value::Null),
        };
        let value = self.heap.parse(&given.to_string(), 0)?;
        self.variables.insert(name, value.clone());
        Ok(value)
    }

    fn run_block(&mut self, body: &'a [Node]) -> Result<Value> {
        if self.open_blocks == MAX_OPEN_BLOCKS {
            return fail(format!("blocks of #define refer to each other over {MAX_OPEN_BLOCKS} deep"));
        }
        let mut text = String::new();
        self.open_blocks += 1;
        self.run(body, &mut text)?;
        self.open_blocks -= 1;
        self.heap.text(&text)
    }

    fn follow(&mut self, name: &'a str, steps: &'a [Step]) -> Result<Value> {
        let mut value = self.variable(name)?;
        for step in steps {
            self.heap.count(0)?;
            value = match (step, &value) {
                (Step::Property(key), &Value::Map(at)) => self.heap.maps[at].get(&**key).cloned().unwrap_or_default(),
                (Step::Property(key), Value::Input) if key == "body" => self.heap.text(self.input.body())?,
                (Step::Property(key), _) if key == "empty" => self.call(&value, "isEmpty", &[])?,
                (Step::Property(_), _) => Value::Null,
                (Step::Call(method, arguments), _) => {
                    self.evaluate_all(arguments).and_then(|arguments| self.call(&value, method, &arguments))?
                }
                (Step::Index(index), _) => self.evaluate(index).and_then(|index| self.call(&value, "get", &[index]))?,
            };
        }
        Ok(value)
    }

    fn evaluate_all(&mut self, expressions: &'a [Expression]) -> Result<Vec<Value>> {
        expressions.iter().map(|expression| self.evaluate(expression)).collect()
    }

    fn evaluate(&mut self, expression: &'a Expression) -> Result<Value> {
        self.heap.count(0)?;
        match expression {
            Expression::Boolean(value) => Ok(Value::Boolean(*value)),
            Expression::Number(text) => Ok(Value::number(text)),
            Expression::Text(nodes) => {
                let mut text = String::new();
                self.run(nodes, &mut text).and_then(|_| self.heap.text(&text))
            }
            Expression::Reference(Reference { name, steps }) => self.follow(name, steps),
            Expression::List(items) => self.evaluate_all(items).and_then(|items| self.heap.list(items)),
            Expression::Map(entries) => {
                let mut members = Members::new();
                for (key, value) in entries {
                    members.insert(self.evaluate(key).and_then(|key| self.heap.shown(&key))?, self.evaluate(value)?);
                }
                self.heap.map(members)
            }
            Expression::Range(ends) => {
                let ends = self.evaluate_all(&**ends)?;
                let Some((first, last)) = ends[0].as_number::<i32>().zip(ends[1].as_number()) else {
                    return Ok(Value::Null);
                };
                self.heap.count(first.abs_diff(last) as usize * STEP_BYTES)?;
                let rising = (first.min(last)..=first.max(last)).map(Value::number);
                self.heap.list(if first <= last { rising.collect() } else { rising.rev().collect() })
            }
            Expression::Not(inner) => Ok(Value::Boolean(!self.evaluate(inner)?.is_true())),
            Expression::Chain(first, rest) => {
                let mut left = self.evaluate(first)?;
                for (operator, right) in rest {
                    left = match (operator, left.is_true()) {
                        (Operator::Or, true) | (Operator::And, false) => Value::Boolean(left.is_true()),
                        _ => self.evaluate(right).and_then(|right| self.heap.apply(*operator, &left, &right))?,
                    };
                }
                Ok(left)
            }
        }
    }
}
