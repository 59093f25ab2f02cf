// Index 1 is the first stage, price on tax; index 2 is sales on price.
data {
  int N, states, years;
  array[N] int state, year;
  vector[N] tax, price, sales;
  vector[10] prior_mu, prior_sigma;
}
transformed data {
  vector[2] means = [mean(tax), mean(price)]';
  vector[N] tax_centred = tax - means[1];
  vector[N] price_centred = price - means[2];
}
parameters {
  vector[2] level, slope;
  vector<lower=0>[2] sigma, state_sd, year_sd;
  real<lower=-1, upper=1> correlation;
  // Centred, since some fifty rows inform each effect.
  array[2] vector[states] by_state;
  array[2] vector[years] by_year;
}
model {
  vector[N] surprise = price - (level[1] + slope[1] * tax_centred + by_state[1][state] + by_year[1][year]);
  vector[N] expected = level[2] + slope[2] * price_centred + by_state[2][state] + by_year[2][year];
  level ~ student_t(3, prior_mu[1:2], prior_sigma[1:2]);
  slope ~ normal(prior_mu[3:4], prior_sigma[3:4]);
  append_row(sigma, append_row(state_sd, year_sd)) ~ student_t(3, 0, prior_sigma[5:10]);
  for (k in 1:2) {
    by_state[k] ~ normal(0, state_sd[k]);
    by_year[k] ~ normal(0, year_sd[k]);
  }
  surprise ~ normal(0, sigma[1]);
  sales ~ normal(expected + correlation * sigma[2] / sigma[1] * surprise, sigma[2] * sqrt(1 - correlation^2));
}
generated quantities {
  vector[11] reported = append_row(
    append_row(append_row(level - slope .* means, slope), sigma),
    append_row(append_row(state_sd, year_sd), correlation)
  );
}
