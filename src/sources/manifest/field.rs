//! A value in a document together with the way to it, so that a fault can name its field and line.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::rc::Rc;

use serde::de::{self, Deserialize, DeserializeOwned, Deserializer, MapAccess, SeqAccess};
use serde_json::Value;
use serde_path_to_error::Segment;
use serde_saphyr::Spanned;

use crate::base::documents;
use crate::base::input::MIB;

/// In a larger file, a line is not worth its time and memory.
const LOCATED_LIMIT: usize = 2 * MIB;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Step {
    Key(String),
    Index(usize),
}

/// Prints as `spec.containers[0].name`. It shares its parent's, so that a step costs the same at any depth.
#[derive(Clone, Debug, Default)]
pub(super) struct FieldPath(Option<Rc<(FieldPath, Step)>>);

impl FieldPath {
    fn then(&self, step: Step) -> Self {
        Self(Some(Rc::new((self.clone(), step))))
    }

    fn steps(&self) -> Vec<&Step> {
        let links = std::iter::successors(self.0.as_deref(), |(parent, _)| parent.0.as_deref());
        let mut steps: Vec<_> = links.map(|(_, step)| step).collect();
        steps.reverse();
        steps
    }
}

/// A field that is absent has the value `null`.
#[derive(Clone)]
pub(super) struct Field<'a> {
    pub value: &'a Value,
    pub path: FieldPath,
}

#[derive(Debug)]
pub(super) struct Fault {
    path: FieldPath,
    problem: String,
}

impl<'a> Field<'a> {
    pub fn root(value: &'a Value) -> Self {
        Self { value, path: FieldPath::default() }
    }

    /// The same place, with a changed copy of its value.
    pub fn holding<'b>(&self, value: &'b Value) -> Field<'b> {
        Field { value, path: self.path.clone() }
    }

    pub fn get(&self, key: &str) -> Self {
        self.child(Step::Key(key.into()), &self.value[key])
    }

    /// A list's items or a map's values.
    pub fn children(&self) -> impl Iterator<Item = Self> {
        let items =
            self.value.as_array().into_iter().flatten().enumerate().map(|(index, item)| (Step::Index(index), item));
        let entries = self.value.as_object().into_iter().flatten().map(|(key, value)| (Step::Key(key.clone()), value));
        items.chain(entries).map(|(step, value)| self.child(step, value))
    }

    pub fn keys(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        self.value.as_object().into_iter().flatten().map(|(key, _)| key.as_str())
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, Fault> {
        serde_path_to_error::deserialize(self.value).map_err(|error| {
            let steps = error.path().iter().filter_map(|segment| match segment {
                Segment::Seq { index } => Some(Step::Index(*index)),
                Segment::Map { key } => Some(Step::Key(key.clone())),
                Segment::Enum { .. } | Segment::Unknown => None,
            });
            let path = steps.fold(self.path.clone(), |path, step| path.then(step));
            Fault { path, problem: error.inner().to_string() }
        })
    }

    pub fn fault(&self, problem: impl Display) -> Fault {
        Fault { path: self.path.clone(), problem: problem.to_string() }
    }

    fn child(&self, step: Step, value: &'a Value) -> Self {
        Self { value, path: self.path.then(step) }
    }
}

impl Fault {
    /// Adds the line. Positions cost memory and only a fault needs them, so the text is parsed again.
    pub fn located(&self, text: &str, document: usize) -> String {
        if text.len() > LOCATED_LIMIT {
            return self.to_string();
        }
        let outlines: Vec<Spanned<Outline>> =
            serde_saphyr::from_multiple_with_options(text, documents::options()).unwrap_or_default();
        let Some(root) = outlines.iter().filter(|outline| !outline.value.is_null).nth(document) else {
            return self.to_string();
        };
        let (mut line, mut outline) = (root.referenced.line(), &root.value);
        for step in self.path.steps() {
            let Some((child_line, child)) = outline.children.get(step) else { break };
            (line, outline) = (*child_line, child);
        }
        format!("line {line}: {self}")
    }
}

impl Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.path, self.problem)
    }
}

impl Display for FieldPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.steps().into_iter().enumerate().try_for_each(|(depth, step)| match step {
            Step::Key(key) if depth == 0 => f.write_str(key),
            Step::Key(key) => write!(f, ".{key}"),
            Step::Index(index) => write!(f, "[{index}]"),
        })
    }
}

/// A document's shape, with the line of each key and item.
#[derive(Default)]
struct Outline {
    is_null: bool,
    children: BTreeMap<Step, (u64, Outline)>,
}

impl<'de> Deserialize<'de> for Outline {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Outline::default())
    }
}

impl<'de> de::Visitor<'de> for Outline {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any value")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((key, value)) = map.next_entry::<Spanned<String>, Self>()? {
            self.children.insert(Step::Key(key.value), (key.defined.line(), value));
        }
        Ok(self)
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<Self, A::Error> {
        while let Some(item) = items.next_element::<Spanned<Self>>()? {
            self.children.insert(Step::Index(self.children.len()), (item.defined.line(), item.value));
        }
        Ok(self)
    }

    fn visit_unit<E>(self) -> Result<Self, E> {
        Ok(Self { is_null: true, ..self })
    }

    fn visit_bool<E>(self, _: bool) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_i64<E>(self, _: i64) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_u64<E>(self, _: u64) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_f64<E>(self, _: f64) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_str<E>(self, _: &str) -> Result<Self, E> {
        Ok(self)
    }
}
