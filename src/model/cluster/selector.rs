//! Label selectors, as objects hold them and as `kubectl -l` writes them.

use std::collections::BTreeMap;
use std::str::FromStr;

use serde::Deserialize;

use crate::base::input::null_as_default;

/// The empty one picks everything.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Selector {
    #[serde(deserialize_with = "null_as_default")]
    match_labels: BTreeMap<String, String>,
    #[serde(deserialize_with = "null_as_default")]
    match_expressions: Vec<Expression>,
}

#[derive(Clone, Debug, Deserialize)]
pub(crate) struct Expression {
    pub key: String,
    operator: Operator,
    #[serde(default, deserialize_with = "null_as_default")]
    values: Vec<String>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
    Gt,
    Lt,
}

impl Selector {
    pub(crate) fn picks(&self, labels: &BTreeMap<String, String>) -> bool {
        self.match_labels.iter().all(|(key, value)| labels.get(key) == Some(value))
            && self.match_expressions.iter().all(|expression| expression.matches(labels.get(&expression.key)))
    }
}

impl Expression {
    pub(crate) fn matches(&self, label: Option<&String>) -> bool {
        let number = |text: Option<&String>| text?.parse::<i64>().ok();
        let numbers = number(label).zip(number(self.values.first()));
        let is_listed = label.is_some_and(|label| self.values.contains(label));
        match self.operator {
            Operator::In => is_listed,
            Operator::NotIn => !is_listed,
            Operator::Exists => label.is_some(),
            Operator::DoesNotExist => label.is_none(),
            Operator::Gt => numbers.is_some_and(|(label, bound)| label > bound),
            Operator::Lt => numbers.is_some_and(|(label, bound)| label < bound),
        }
    }

    fn parse(text: &str) -> Option<Self> {
        use Operator::*;
        const SIGNS: [(&str, Operator); 5] = [("!=", NotIn), ("==", In), ("=", In), (">", Gt), ("<", Lt)];
        let word = |text: &str| {
            let is_allowed = |letter: char| letter.is_ascii_alphanumeric() || "-_./".contains(letter);
            Some(text.trim().to_owned()).filter(|word| word.chars().all(is_allowed))
        };
        let signed = SIGNS.into_iter().find_map(|(sign, operator)| Some((text.split_once(sign)?, operator)));
        let (key, operator, values) = if let Some((head, list)) = text.split_once('(') {
            let (key, verb) = head.trim().rsplit_once(' ')?;
            let (_, operator) = [("in", In), ("notin", NotIn)].into_iter().find(|(name, _)| *name == verb)?;
            (key, operator, list.trim_end().strip_suffix(')')?.split(',').map(word).collect::<Option<_>>()?)
        } else if let Some(((key, value), operator)) = signed {
            (key, operator, vec![word(value)?])
        } else {
            text.trim().strip_prefix('!').map_or((text, Exists, Vec::new()), |key| (key, DoesNotExist, Vec::new()))
        };
        Some(Self { key: word(key).filter(|key| !key.is_empty())?, operator, values })
    }
}

impl FromStr for Selector {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut is_in_list = false;
        let terms = text.split(|letter| {
            is_in_list = letter == '(' || is_in_list && letter != ')';
            letter == ',' && !is_in_list
        });
        let parse = |term: &str| {
            Expression::parse(term).ok_or_else(|| format!("`{term}` is not like key=value, key in (a,b), key or !key"))
        };
        let match_expressions = terms.filter(|_| !text.is_empty()).map(parse).collect::<Result<_, _>>()?;
        Ok(Self { match_expressions, ..Self::default() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn selectors_are_read_as_kubectl_reads_them() {
        let labels = BTreeMap::from([("pool".into(), "gpu".into()), ("example.com/rack".into(), "7".into())]);
        let picks = |text: &str| text.parse::<Selector>().map(|selector| selector.picks(&labels)).ok();
        for text in ["", "pool=gpu", "pool == gpu, !spot", "pool in (cpu, gpu),example.com/rack>6", "pool,zone!=a"] {
            assert_eq!(picks(text), Some(true), "{text}");
        }
        for text in ["pool=", "pool!=gpu", "pool notin (gpu)", "spot", "pool=gpu,example.com/rack<7"] {
            assert_eq!(picks(text), Some(false), "{text}");
        }
        for text in ["=gpu", "pool=gpu,", "pool in (a", "pool of (a)", "pool gpu", "pool=a=b"] {
            assert_eq!(picks(text), None, "{text}");
        }
    }
}
