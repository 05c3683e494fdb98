//! Predictions from rows that are shared out among ranks, by regions.
//!
//! A query goes to the rank whose region is nearest, which answers it if no other region can hold a neighbour. If one
//! can, the asker collects candidates from all regions within reach, chooses among them as one machine would, and
//! fetches the chosen nodes. So no seam shows where regions meet, and no rank keeps copies of another's rows.

use std::collections::BTreeMap;

use ndarray::{Array2, ArrayView1, ArrayView2, Axis, aview1, s};

use super::graph::{Graph, SEARCH_FLOPS, too_large};
use super::predict::Kriging;
use super::query::{Nodes, Regression};
use super::space::Location;
use crate::core::linalg::Table;
use crate::core::parallel;
use crate::error::Result;
use crate::input::Points;
use crate::kernel::Covariance;
use crate::ranks::as_rows;
use crate::solver::expansion::settle_variances;

/// The most numbers that one rank fetches in a round: 64 MiB.
const MOST_FETCHED: usize = 1 << 23;
/// An answer that starts with this goes on with the variance and the means. Any other lists candidates.
const ANSWERED: f64 = -1.0;

/// A rank, and a node of its graph.
type Node = (usize, usize);

/// What a prediction consists of.
#[derive(Clone, Copy)]
struct Wanted<'a> {
    part: &'a Covariance,
    columns: usize,
    variance: bool,
}

impl Kriging {
    /// As [`predict`](crate::solver::Predictor::predict), but collective, and a rank may have no queries.
    pub(super) fn predict_across_regions(
        &self,
        part: &Covariance,
        queries: ArrayView2<f64>,
        means: &mut [&mut [f64]],
        mut variance: Option<&mut [f64]>,
    ) -> Result<()> {
        let wanted = Wanted { part, columns: means.len(), variance: variance.is_some() };
        let fetched = self.factor.graph.query_counts(self.neighbours)[1] * self.record_len(wanted);
        let most = self.factor.problem.ranks.extremes([&(queries.nrows() as f64)]).1 as usize;
        let rounds = most.div_ceil((MOST_FETCHED / fetched.max(1)).max(1));
        // Near queries tend to come together, so every round takes some from all over, to keep all regions busy.
        for round in 0..rounds {
            let rows: Vec<usize> = (round..queries.nrows()).step_by(rounds).collect();
            for (&row, answer) in rows.iter().zip(self.answer_all(wanted, queries.select(Axis(0), &rows).view())?) {
                variance.iter_mut().for_each(|variance| variance[row] = answer[1]);
                means.iter_mut().zip(&answer[2..]).for_each(|(means, mean)| means[row] += mean);
            }
        }
        Ok(())
    }

    fn answer_all(&self, wanted: Wanted, queries: ArrayView2<f64>) -> Result<Vec<Vec<f64>>> {
        let (factor, graph, ranks) = (&*self.factor, &*self.factor.graph, &self.factor.problem.ranks);
        let (flops, width) =
            (factor.flops_of_regression(self.neighbours) + self.neighbours * SEARCH_FLOPS, queries.ncols());
        let owners: Vec<_> = queries.outer_iter().map(|query| graph.nearest_region(query)).enumerate().collect();
        let rank = ranks.place().0;
        let mut answers = ranks.ask(queries, &owners, flops, &|query| {
            let neighbours = graph.around(query, self.neighbours);
            let listed = graph.candidates(query, self.neighbours, &neighbours);
            match graph.regions_in_reach(query, self.neighbours, rank, &listed).next() {
                Some(_) => Ok(listed),
                None => self.answer(wanted, factor.nodes(), &self.remainders, query, neighbours),
            }
        })?;

        let open: Vec<_> = owners.into_iter().filter(|(query, _)| answers[*query][0] != ANSWERED).collect();
        let others = open.iter().flat_map(|&(query, owner)| {
            graph
                .regions_in_reach(queries.row(query), self.neighbours, owner, &answers[query])
                .map(move |rank| (query, rank))
        });
        let others: Vec<_> = others.collect();
        let lists = ranks.ask(queries, &others, flops, &|query| {
            Ok(graph.candidates(query, self.neighbours, &graph.around(query, self.neighbours)))
        })?;
        let mut candidates = BTreeMap::<usize, Vec<(Node, &[f64])>>::new();
        for (&(query, rank), list) in open.iter().map(|pair| (pair, &answers[pair.0])).chain(others.iter().zip(&lists))
        {
            let listed = list.chunks(1 + width).map(|listed| ((rank, listed[0] as usize), &listed[1..]));
            candidates.entry(query).or_default().extend(listed);
        }
        let chosen = parallel::map(flops.saturating_mul(open.len()), candidates, |(query, candidates)| {
            let locations: Vec<Location> =
                candidates.iter().map(|(_, point)| graph.space.locate(aview1(point))).collect();
            let chosen = graph.among(queries.row(query), self.neighbours, &locations);
            (query, chosen.into_iter().map(|index| candidates[index as usize].0).collect::<Vec<_>>())
        });
        for (query, answer) in self.answer_from_fetched(wanted, queries, chosen)? {
            answers[query] = answer;
        }
        Ok(answers)
    }

    /// Of a node that is fetched: its point, its noise, ρ and its loadings.
    fn record_len(&self, wanted: Wanted) -> usize {
        self.factor.graph.nodes.width() + 1 + wanted.columns + self.factor.rank()
    }

    fn answer_from_fetched(
        &self,
        wanted: Wanted,
        queries: ArrayView2<f64>,
        chosen: Vec<(usize, Vec<Node>)>,
    ) -> Result<Vec<(usize, Vec<f64>)>> {
        let (factor, own, width) = (&*self.factor, self.factor.nodes(), queries.ncols());
        let mut needed: Vec<Node> = chosen.iter().flat_map(|(_, nodes)| nodes).copied().collect();
        needed.sort_unstable();
        needed.dedup();
        let mut lists = vec![Vec::new(); factor.problem.ranks.place().1];
        needed.iter().for_each(|&(rank, node)| lists[rank].push(node as f64));
        let records = |nodes: Vec<f64>| {
            let mut records = Vec::with_capacity(nodes.len() * self.record_len(wanted));
            for node in nodes.into_iter().map(|node| node as usize) {
                records.extend(own.points.view().row(node));
                records.push(own.noise[node]);
                records.extend(self.remainders[..wanted.columns].iter().map(|column| column[node]));
                own.loadings.inspect(|loadings| records.extend(loadings.view().row(node)));
            }
            records
        };
        let lists = factor.problem.ranks.exchange(lists)?.into_iter().map(records).collect();
        let records: Array2<f64> = as_rows(factor.problem.ranks.exchange(lists)?.concat(), self.record_len(wanted));

        let (points, noise) = (Points::new(records.slice(s![.., ..width])), records.column(width).to_vec());
        let remainders: Vec<_> = (1..=wanted.columns).map(|column| records.column(width + column).to_vec()).collect();
        let mut loadings = Table::zeros(needed.len(), factor.rank()).map_err(too_large)?;
        loadings.view_mut().assign(&records.slice(s![.., width + 1 + wanted.columns..]));
        let nodes = Nodes { points: &points, noise: &noise, loadings: own.loadings.map(|_| &loadings) };
        let flops = factor.flops_of_regression(self.neighbours).saturating_mul(chosen.len());
        let answers = parallel::map(flops, chosen, |(query, chosen)| {
            let places = chosen.iter().map(|node| needed.partition_point(|other| other < node) as u32).collect();
            Ok((query, self.answer(wanted, nodes, &remainders, queries.row(query), places)?))
        });
        answers.into_iter().collect()
    }

    fn answer(
        &self,
        Wanted { part, columns, variance }: Wanted,
        nodes: Nodes,
        remainders: &[Vec<f64>],
        query: ArrayView1<f64>,
        neighbours: Vec<u32>,
    ) -> Result<Vec<f64>> {
        let point = Points::new(query.insert_axis(Axis(0)));
        let regression = Regression::new(&self.factor, nodes, part, point.all(), neighbours)?;
        let mut answer = vec![ANSWERED, 0.0];
        if variance {
            answer[1] = regression.explained - regression.low_rank_variance();
            settle_variances(part, &part.variances(point.all())?, &mut answer[1..])?;
        }
        answer.extend(remainders.iter().zip(&self.amounts[..columns]).map(|(rho, mu)| regression.mean(rho, mu)));
        Ok(answer)
    }
}

impl Graph {
    /// The distance to the box around the nodes of each rank that has any.
    fn distances_to_regions(&self, query: ArrayView1<f64>) -> impl Iterator<Item = (usize, f64)> + use<'_> {
        let centre = self.space.locate(query);
        self.regions.iter().map(move |(rank, [low, high])| {
            (*rank, self.space.distance(&centre, &std::array::from_fn(|i| centre[i].clamp(low[i], high[i]))))
        })
    }

    fn nearest_region(&self, query: ArrayView1<f64>) -> usize {
        self.distances_to_regions(query).min_by(|a, b| a.1.total_cmp(&b.1)).map_or(0, |(rank, _)| rank)
    }

    /// The ranks other than its `owner` that may hold a neighbour of the query, given the owner's `candidates`.
    fn regions_in_reach(
        &self,
        query: ArrayView1<f64>,
        usual: usize,
        owner: usize,
        candidates: &[f64],
    ) -> impl Iterator<Item = usize> + use<'_> {
        let (centre, listed) = (self.space.locate(query), candidates.chunks(1 + query.len()));
        let least = if listed.len() < usual { f64::INFINITY } else { 0.0 };
        let distances = listed.map(|listed| self.space.distance(&centre, &self.space.locate(aview1(&listed[1..]))));
        let reach = distances.fold(least, f64::max);
        self.distances_to_regions(query).filter(move |&(rank, far)| rank != owner && far <= reach).map(|(rank, _)| rank)
    }

    /// The index and the point of each of a query's `neighbours` here, and of any nearer nodes that those pass over:
    /// what is a gap in one region need not be one among all.
    fn candidates(&self, query: ArrayView1<f64>, usual: usize, neighbours: &[u32]) -> Vec<f64> {
        let mut nodes = neighbours.to_vec();
        if (usual + 1..2 * usual).contains(&nodes.len()) {
            nodes.extend(self.nearest(query, usual));
            nodes.sort_unstable();
            nodes.dedup();
        }
        let listed = |node: u32| {
            [f64::from(node)]
                .into_iter()
                .chain(self.nodes.view().index_axis_move(Axis(0), node as usize).into_iter().copied())
        };
        nodes.into_iter().flat_map(listed).collect()
    }
}
