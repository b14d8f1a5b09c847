//! Deals a batch into groups that can go side by side.

use std::collections::HashMap;

use crate::model::{ChangeHeader, ChangeIndexes, OrderingKey};

/// At most `most` groups of about one size. Changes that share an ordering key, also by way of others, are in
/// one group, in their order.
pub fn apart(labels: &[ChangeHeader], places: &ChangeIndexes, most: usize) -> Vec<ChangeIndexes> {
    let (mut leaders, mut firsts) = (Vec::from_iter(0..labels.len()), HashMap::<OrderingKey, usize>::new());
    for place in places.iter() {
        for ordering_key in &labels[place].ordering_keys {
            let own = leader(&mut leaders, place);
            let first = leader(&mut leaders, *firsts.entry(*ordering_key).or_insert(place));
            leaders[own] = first;
        }
    }
    let mut sizes = vec![0; labels.len()];
    places.iter().for_each(|place| sizes[leader(&mut leaders, place)] += 1);
    let mut groups = vec![ChangeIndexes::default(); most];
    let mut loads = vec![0; most];
    let mut chosen = HashMap::new();
    for place in places.iter() {
        let leader = leader(&mut leaders, place);
        let group = *chosen.entry(leader).or_insert_with(|| {
            let lightest = (0..most).min_by_key(|group| loads[*group]).unwrap_or(0);
            loads[lightest] += sizes[leader];
            lightest
        });
        groups[group].push(place);
    }
    groups.retain(|group| !group.is_empty());
    groups
}

fn leader(leaders: &mut [usize], mut place: usize) -> usize {
    while leaders[place] != place {
        leaders[place] = leaders[leaders[place]];
        place = leaders[place];
    }
    place
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{ChangeRef, Event, Key};

    #[test]
    fn changes_that_are_linked_by_ordering_keys_stay_together() {
        let ordering_keys: [&[u128]; 6] = [&[1], &[2], &[3], &[4], &[2, 1], &[3]];
        let label = |ordering_keys: &[u128]| ChangeHeader {
            is_left_out: false,
            item: ChangeRef::new(Key::default(), Event::Update, 0),
            ordering_keys: ordering_keys.iter().copied().map(OrderingKey).collect(),
            stamp: Default::default(),
            unfit: None,
        };
        let groups = apart(&ordering_keys.map(label), &ChangeIndexes::all(6), 2);
        let groups: Vec<Vec<usize>> = groups.iter().map(|group| group.iter().collect()).collect();
        assert_eq!(groups, [vec![0, 1, 4], vec![2, 3, 5]]);
    }
}
