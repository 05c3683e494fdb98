//! Pictures, read back from their SVG.

use std::f64::consts::TAU;

use gaussian_process::kernel::{Linear, Matern12, Matern32, Periodic, Rbf};
use gaussian_process::likelihood::Poisson;
use gaussian_process::{GaussianProcess, Kernel, Observations, Plot, Prediction};
use ndarray::{Array1, array};
use rand::RngExt;

use crate::support::{assert_close, assert_error_mentions, points, rng};

/// Each element with this tag, up to the next element.
fn elements<'a>(svg: &'a str, tag: &'a str) -> impl Iterator<Item = &'a str> {
    svg.split('<').filter(move |element| element.starts_with(&format!("{tag} ")))
}

fn attribute<'a>(element: &'a str, name: &str) -> &'a str {
    element.split(&format!(" {name}=\"")).nth(1).unwrap().split('"').next().unwrap()
}

fn texts(svg: &str) -> Vec<&str> {
    elements(svg, "text").map(|text| text.split_once('>').unwrap().1).collect()
}

/// The place of a tick, in pixels, along `x` or `y`.
fn tick(svg: &str, label: &str, way: &str) -> f64 {
    attribute(elements(svg, "text").find(|text| text.ends_with(&format!(">{label}"))).unwrap(), way).parse().unwrap()
}

/// The points of the last path, in pixels.
fn last_path(svg: &str) -> Vec<[f64; 2]> {
    let path = attribute(elements(svg, "path").last().unwrap(), "d").replace("h0", "").replace('-', " -");
    let steps: Vec<f64> = path.split([' ', 'M', 'm', 'l']).filter_map(|number| number.parse().ok()).collect();
    let advance = |pen: &mut [f64; 2], step: &[f64]| {
        *pen = [pen[0] + step[0] / 10.0, pen[1] + step[1] / 10.0];
        Some(*pen)
    };
    steps.chunks(2).scan([0.0; 2], advance).collect()
}

#[test]
fn a_dot_lies_at_its_ticks_in_any_units() {
    for (x, y, [x_label, y_label]) in [
        ([0.0, 2.0, 10.0], [100.0, 160.0, 200.0], ["2", "160"]),
        ([-9e-40, -7e-40, 0.0], [1e90, 3e90, 9e90], ["-7e-40", "3e90"]),
        ([1.7e9, 1.7e9 + 20.0, 1.7e9 + 100.0], [-5.0, -4.5, -1.0], ["20", "-4.5"]),
        ([1.7e9, 1.71e9, 1.75e9], [5.0; 3], ["1.71e9", "5"]),
    ] {
        let svg = Plot::new().observations(&x, &y).unwrap().size(900, 900).to_string();
        let [across, down] = last_path(&svg)[1];
        assert!((across - tick(&svg, x_label, "x")).abs() < 0.6 && (down - tick(&svg, y_label, "y")).abs() < 0.6);
    }
}

#[test]
fn digits_that_all_ticks_share_move_to_the_name() {
    let plot = Plot::new().observations(&[1.7e9, 1.7e9 + 9.0], &[-273.15, -273.1499]).unwrap().labels("time", "°C");
    let svg = plot.to_string();
    assert!(texts(&svg).contains(&"time − 1700000000") && texts(&svg).contains(&"°C + 273.15"), "{:?}", texts(&svg));
}

#[test]
fn text_stays_text() {
    let svg = Plot::new().title("</text><script>&\0\u{1b}\u{ffff}").labels("\nEVCXR_END_CONTENT\n", "'\"").to_string();
    assert!(texts(&svg).contains(&"&lt;/text&gt;&lt;script&gt;&amp;   ") && texts(&svg).contains(&"&apos;&quot;"));
    assert!(!svg.contains(char::is_control) && svg.ends_with("</svg>"));
}

#[test]
fn a_long_curve_keeps_its_spike_and_drops_its_straight_parts() {
    let (x, mut mean) = (Array1::linspace(10.0, 0.0, 100_001), Array1::zeros(100_001));
    mean[60_000] = 20.0;
    let svg = Plot::new().prediction(&x, &Prediction::new(mean.clone(), 0.0 * &mean).unwrap()).unwrap().to_string();
    let (line, spike) = (last_path(&svg), [tick(&svg, "4", "x"), tick(&svg, "20", "y")]);
    assert!(line.len() <= 6 && line.iter().any(|point| (point[0] - spike[0]).hypot(point[1] - spike[1]) < 0.8));
}

#[test]
fn the_page_bounds_the_size_of_a_million_dots() {
    let cloud = points(1_000_000, 2, 1);
    assert!(Plot::new().observations(&cloud.column(0), &cloud.column(1)).unwrap().to_string().len() < 1_000_000);
}

#[test]
fn a_process_shows_what_lies_in_the_range() {
    let gp = GaussianProcess::new(Matern32::new(1.0)).unwrap().condition(&[0.0, 1.0, 9.0], &[1.0, 2.0, 0.0]).unwrap();
    let svg = gp.plot(.., 3, &mut rng(1)).unwrap().to_string();
    assert!(["■ 95% band", "— draws", "— mean", "● observed"].iter().all(|key| texts(&svg).contains(key)));
    assert_eq!(last_path(&svg).len(), 3);
    assert_eq!(last_path(&gp.plot(..5.0, 0, &mut rng(1)).unwrap().to_string()).len(), 2);
}

#[test]
fn a_map_is_brightest_where_the_mean_is_highest() {
    let plane = GaussianProcess::new(Linear::new()).unwrap().condition(&[[1.0, 0.0], [0.0, 1.0]], &[0.0, 1.0]).unwrap();
    let svg = plane.plot_map(0.0..1.0, 0.0..2.0).unwrap().to_string();
    // The top 6 of 120 rows, of a grid whose first row is at the bottom.
    let brightest = elements(&svg, "path").find(|path| path.contains("#fee825")).unwrap();
    assert_eq!(attribute(brightest, "d"), format!("M0 .5m0 114h120{}", "m-120 1h120".repeat(5)));
    let matrix = attribute(elements(&svg, "g").next().unwrap(), "transform");
    let entries: Vec<f64> = matrix.split(['(', ' ', ')']).filter_map(|entry| entry.parse().ok()).collect();
    approx::assert_abs_diff_eq!(entries[3] / entries[0], -2.0, epsilon = 0.02);
}

#[test]
fn saving_names_the_file_that_it_cannot_write() {
    for (path, cause) in [("picture.png", "SVG"), ("no/such/folder.svg", "os error")] {
        let message = Plot::new().save(path).unwrap_err().to_string();
        assert!(message.contains(path) && message.contains(cause), "{message}");
    }
}

#[test]
fn nothing_and_bad_input_are_no_panic() {
    assert!(Plot::grid([], 0).size(0, u32::MAX).to_string().ends_with("</svg>"));
    assert!(Plot::new().observations(&[5e-324], &[0.0]).unwrap().size(0, 0).to_string().ends_with("</svg>"));
    let prior = GaussianProcess::new(Rbf::new(1.0)).unwrap();
    assert!(!prior.plot_map(0.0..1.0, 0.0..1e-30).unwrap().size(0, 0).to_string().contains("NaN"));
    assert_error_mentions(prior.plot(0.0.., 1, &mut rng(1)), &["open range", "no observations"]);
    assert_error_mentions(prior.plot(0.0..1.0, usize::MAX, &mut rng(1)), &["draws", "at most 10000"]);
    assert_error_mentions(prior.plot(1.0..1.0, 1, &mut rng(1)), &["end of the range", "above"]);
    assert_error_mentions(prior.plot(0.0..f64::NAN, 1, &mut rng(1)), &["range[1]", "NaN"]);
    assert_error_mentions(prior.condition(&[0.0], &[0.0]).unwrap().plot_map(.., ..), &["is 1", "must be 2"]);
    assert_error_mentions(Plot::new().held_out(&[0.0], &[f64::INFINITY]), &["y[0]", "inf"]);
    assert_error_mentions(Plot::new().draws(&[0.0], &array![[1.0, 2.0]]), &["length of x is 1", "2"]);
}

/// The points of each path in this colour.
fn paths(svg: &str, colour: &str) -> Vec<Vec<[f64; 2]>> {
    elements(svg, "path").filter(|path| path.contains(colour)).map(|path| last_path(&format!("<{path}"))).collect()
}

#[test]
fn lines_keep_their_order_and_their_labels_on_a_narrow_panel() {
    let plot = Plot::new().title("A long title that fills the panel").size(300, 300);
    let plot = plot.line("the first", &[0.0, 4.0], &[1.0, 1.0]).unwrap();
    let svg = plot.line("there and back again", &[0.0, 4.0, 2.0], &[0.0, 0.5, 1.0]).unwrap().to_string();
    assert!(tick(&svg, "— the first", "y") < tick(&svg, "— there and back again", "y"));
    assert!((last_path(&svg)[2][0] - tick(&svg, "2", "x")).abs() < 0.6);
}

#[test]
fn ticks_leave_room_for_their_labels() {
    for (low, high, width) in [(5_400_000.0, 5_400_900.0, 300), (-1.2345e-40, -1.2335e-40, 500), (1e6, 9e6, 200)] {
        let svg = Plot::new().observations(&[low, high], &[0.0, 1.0]).unwrap().size(width, 300).to_string();
        let ticks = texts(&svg).into_iter().filter(|text| text.len() > 4 && text.parse::<f64>().is_ok());
        let ticks: Vec<_> = ticks.map(|text| (tick(&svg, text, "x"), 8.0 * text.len() as f64)).collect();
        assert!(!ticks.is_empty() && ticks.array_windows().all(|[a, b]| b.0 - a.0 > a.1.midpoint(b.1)), "{ticks:?}");
    }
}

#[test]
fn a_long_series_shows_the_height_of_its_cycles() {
    // One cycle for each of 699 even steps.
    let x = Array1::linspace(0.0, 699.0, 8000);
    let gp = GaussianProcess::new(Matern32::new(0.3)).unwrap().condition(&x, &(&x * TAU).sin()).unwrap();
    let svg = gp.plot(0.0..699.0, 0, &mut rng(1)).unwrap().to_string();
    for run in paths(&svg, "#1450a0")[0].as_chunks::<40>().0 {
        assert!(["1", "-1"].iter().all(|end| run.iter().any(|point| (point[1] - tick(&svg, end, "y")).abs() < 10.0)));
    }
}

#[test]
fn dots_on_a_map_have_the_colours_of_their_values() {
    let prior = GaussianProcess::new(Rbf::new(0.3)).unwrap();
    let svg = prior.condition(&[[2.2, 0.2], [2.8, 0.6]], &[-1.0, 1.0]).unwrap().plot_map(2.0..3.0, 0.0..1.0).unwrap();
    let svg = svg.to_string();
    let brightest = elements(&svg, "path").find(|path| path.contains("#fee825") && path.contains("h0")).unwrap();
    assert!(matches!(last_path(&format!("<{brightest}"))[..], [[x, _]] if (x - tick(&svg, "2.8", "x")).abs() < 0.6));
    // The darkest colour lies under the whole map, so nothing shows between its rows.
    assert_eq!(attribute(elements(&svg, "path").next().unwrap(), "d").matches("h120").count(), 120);
}

#[test]
fn diagnostics_show_the_residuals_of_leaving_one_out() {
    // Far apart, each row is predicted as 0 with the variance 4.
    let prior = GaussianProcess::builder(Rbf::new(0.01).with_variance(3.0)).noise_variance(1.0).build().unwrap();
    let plot = prior.condition(&[10.0, 20.0, 30.0], &[-2.0, 0.0, 8.0]).unwrap().plot_diagnostics().unwrap();
    let svg = plot.column_names(&["depth"]).to_string();
    assert!(texts(&svg).contains(&"67% inside their 95% band") && texts(&svg).contains(&"depth"));
    let [first, second, third] = paths(&svg, "#141414")[2][..] else { panic!("{svg}") };
    approx::assert_abs_diff_eq!((second[1] - third[1]) / (first[1] - second[1]), 4.0, epsilon = 0.02);
    assert_error_mentions(prior.plot_diagnostics(), &["plot diagnostics", "no observations"]);
}

#[test]
fn a_variogram_has_half_the_squared_differences_under_those_that_the_model_expects() {
    let x = Array1::range(0.0, 11.0, 1.0);
    let prior = GaussianProcess::builder(Matern12::new(2.0).with_variance(3.0)).noise_variance(0.5).build().unwrap();
    let svg = prior.condition(&x, &x).unwrap().plot_variogram().unwrap().to_string();
    let heights = |colour| -> Array1<f64> {
        let [zero, four] = ["0", "4"].map(|label| tick(&svg, label, "y"));
        paths(&svg, colour)[0].iter().map(|point| 4.0 * (point[1] - zero) / (four - zero)).collect()
    };
    assert_close(&heights("#141414"), &array![0.5, 2.0, 4.5], 0.02);
    assert_close(&heights("#de8f05"), &(3.5 - 3.0 * array![-0.5, -1.0, -1.5f64].exp()), 0.02);
}

#[test]
fn components_are_curves_or_maps_by_the_columns_that_they_read() {
    let season = (Rbf::new(9.0) * Periodic::new(1.0, 0.001)).on_columns([2]).named("season");
    let prior = GaussianProcess::new(Rbf::new(1.0).on_columns([0, 1]).named("place") + season).unwrap();
    let x = points(20, 3, 1);
    let plot = prior.condition(&x, &x.column(0)).unwrap().plot_components().unwrap();
    let svg = plot.column_names(&["east", "north", "time"]).to_string();
    assert!(["place", "season", "east", "north", "time"].iter().all(|name| texts(&svg).contains(name)));
    // Eight of its thousand cycles.
    let peaks = paths(&svg, "#1450a0")[0].array_windows().filter(|[a, b, c]| b[1] < a[1] && b[1] <= c[1]).count();
    assert!((7..=24).contains(&peaks), "{peaks}");
}

#[test]
fn effects_share_one_scale() {
    let x = array![[0.0, 0.0], [0.5, 1.0], [1.0, 0.5], [1.0, 1.0]];
    let prior = GaussianProcess::builder(Linear::new()).noise_variance(1e-9).build().unwrap();
    let svg = prior.condition(&x, &x.dot(&array![3.0, -1.0])).unwrap().plot_effects().unwrap().to_string();
    let rises: Vec<f64> = paths(&svg, "#1450a0").iter().map(|line| line[line.len() - 1][1] - line[0][1]).collect();
    approx::assert_abs_diff_eq!(rises[0] / rises[1], -3.0, epsilon = 0.02);
}

#[test]
fn counts_are_drawn_as_rates_and_their_residuals_are_normal() {
    let (x, mut rng) = (Array1::linspace(0.0f64, 100.0, 300), rng(1));
    let exposures = x.mapv(|x| if x < 50.0 { 0.1 } else { 10.0 });
    let counts = exposures.mapv(|exposure| rng.sample(rand_distr::Poisson::new(6.0 * exposure).unwrap()));
    let rows = Observations::new(&x, &counts).unwrap().with_exposures(&exposures).unwrap();
    let prior = GaussianProcess::builder(Matern32::new(1e4)).likelihood(Poisson::new()).build().unwrap();
    let gp = prior.condition_on(&rows).unwrap();
    let svg = gp.plot(60.0..100.0, 2, &mut rng).unwrap().to_string();
    let near = tick(&svg, "5", "y") - tick(&svg, "6", "y");
    for (colour, reach) in [("#1450a0", 0.2), ("#de8f05", 0.4), ("#141414", 3.0)] {
        assert!(paths(&svg, colour)[0].iter().all(|point| (point[1] - tick(&svg, "6", "y")).abs() < reach * near));
    }
    // Half the counts are mostly 0, and yet the quantile plot keeps to its diagonal, within a tenth of its height.
    let svg = gp.plot_diagnostics().unwrap().to_string();
    let [from, to] = paths(&svg, "#d22828")[1][..] else { panic!("{svg}") };
    let off = |point: &[f64; 2]| (point[1] - from[1]) / (to[1] - from[1]) - (point[0] - from[0]) / (to[0] - from[0]);
    let dots = &paths(&svg, "#141414")[1];
    assert!(dots[3..dots.len() - 3].iter().all(|point| off(point).abs() < 0.1));
    assert_error_mentions(gp.plot_variogram(), &["counts", "plot_diagnostics"]);
}
