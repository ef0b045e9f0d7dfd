import numpy as np
import pytest
from sklearn.datasets import load_iris
from sklearn.linear_model import QuantileRegressor, Ridge
from sklearn.naive_bayes import GaussianNB

from stream_cp import ConfigError, Monitor, batch
from tests.batch.problems import inside, member, regression

X, y, X_test, y_test = regression(0, rows=199, tests=20)
MODEL = Ridge().fit(*regression(1)[:2])
CENTRES, RESIDUALS = MODEL.predict(X_test), y - MODEL.predict(X)


def test_point_scores_equal_their_order_statistics():
    margin = np.sort(abs(RESIDUALS))[179]
    absolute = batch.SplitConformal(MODEL).calibrate(X, y)
    np.testing.assert_allclose(
        absolute.predict_interval(X_test), [CENTRES - margin, CENTRES + margin]
    )
    np.testing.assert_allclose(absolute.predict_set(X_test)[0], [CENTRES[0] + [-margin, margin]])
    signed = batch.SplitConformal(MODEL, "signed").calibrate(X, y).predict_interval(X_test)
    np.testing.assert_allclose(signed, CENTRES + np.sort(RESIDUALS)[[9, 189], None])


def test_a_pair_of_quantile_models_gives_cqr():
    pair = tuple(QuantileRegressor(quantile=level, alpha=0) for level in (0.05, 0.95))
    fitted = batch.SplitConformal(pair).fit(X, y)
    low, high, labels = fitted.calibration_.values()
    margin = np.sort(np.maximum(low - labels, labels - high))[89]
    expected = [model.predict(X_test) for model in fitted.model_] + np.array([[-margin], [margin]])
    np.testing.assert_allclose(fitted.predict_interval(X_test), expected)


def test_samples_give_a_union_that_covers():
    def two_modes(model, X):
        return {"samples": model.predict(X)[:, None] + [-50, 50]}

    X, y, X_test, y_test = regression(2, rows=2000, tests=2000)
    jumps = np.resize([-50, 50], 2000)
    fitted = batch.SplitConformal(MODEL, outputs=two_modes).calibrate(X, y + jumps)
    sets = fitted.predict_set(X_test)
    assert {len(pieces) for pieces in sets} == {2}
    assert np.mean(list(map(member, sets, y_test + jumps))) == pytest.approx(0.9, abs=0.025)


@pytest.mark.parametrize("names", [["a", "b", "c"], [3, 1, 2]])
def test_classes_come_back_as_they_went_in(names):
    X, y = load_iris(return_X_y=True)
    X, y = X[:, :2], np.array(names)[y]
    model = GaussianNB().fit(X[::2], y[::2])
    chances = model.predict_proba(X)
    least = np.sort(chances[1::2][y[1::2, None] == model.classes_])[6]
    fitted = batch.SplitConformal(model).calibrate(X[1::2], y[1::2])
    assert fitted.predict_set(X) == [set(model.classes_[row >= least]) for row in chances]
    with pytest.raises(ValueError, match="use predict_set"):
        fitted.predict_interval(X)


def test_settings_reach_the_engine():
    plain = batch.split_conformal(Ridge(), X, y, X_test)
    pac = batch.split_conformal(Ridge(), X, y, X_test, settings={"guarantee": {"delta": 0.05}})
    assert (pac[1] > plain[1]).all()
    assert np.isfinite(pac).all()


def test_calibrator_settings_are_refused_and_not_ignored():
    method = batch.SplitConformal(Ridge(), settings={"calibrator": {"method": "nexcp"}})
    with pytest.raises(ConfigError, match="no calibrator settings"):
        method.fit(np.eye(4), np.arange(4.0)).predict_interval(np.eye(4))


def test_a_custom_score_equals_the_built_in_one():
    custom = batch.CustomSplitConformal(Ridge(), lambda model, X, y: abs(y - model.predict(X)))
    bounds, labels = batch.split_conformal(Ridge(), X, y, X_test), np.arange(-10, 30)
    expected = [set(labels[inside(ends, labels)]) for ends in np.transpose(bounds)]
    assert custom.fit(X, y).predict_set(X_test, labels) == expected
    monitor = Monitor(calibrator={"method": "window"})
    monitor.warm(**custom.calibration_)
    assert monitor.predict(score=0.0).upper == custom.threshold()


def test_the_calibration_rows_warm_a_monitor():
    fitted = batch.SplitConformal(MODEL).calibrate(X, y)
    window, auto = Monitor(calibrator={"method": "window"}), Monitor()
    for monitor in (window, auto):
        monitor.warm(**fitted.calibration_)
    np.testing.assert_allclose(window.process(CENTRES).upper, fitted.predict_interval(X_test)[1])
    assert auto.predict(CENTRES[0]).width < 10
