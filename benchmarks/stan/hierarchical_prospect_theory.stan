functions {
  #include shared.stanfunctions
}
data {
  int N, S, centred;
  array[N] int subject;
  vector[2 * N] high, p, low;  // every option A, then every option B
  array[N] int highest, lowest;  // the options that hold each row's extreme outcomes
  array[N] int chose_a;
  vector[10] prior_mu, prior_sigma;
}
transformed data {
  array[2 * N] int owner = append_array(subject, subject);
  vector[2 * N] log_odds = logit(p);
  vector[2 * N] high_size = abs(high), low_size = abs(low);
  vector[2 * N] high_is_loss, low_is_loss;
  for (i in 1:(2 * N)) {
    high_is_loss[i] = high[i] < 0;
    low_is_loss[i] = low[i] < 0;
  }
}
parameters {
  vector[5] mu;
  vector<lower=0>[5] tau;
  matrix[S, 5] effects;
}
model {
  matrix[S, 5] theta = subject_parameters(effects, mu, tau, centred);
  vector[2 * N] rho = theta[owner, 1];
  vector[2 * N] loss_step = (1 + theta[:, 2])[owner];
  vector[2 * N] tilt = theta[owner, 3] .* log_odds;
  vector[2 * N] elevation = log(theta[:, 4])[owner];
  vector[2 * N] from_above = inv_logit(elevation + tilt);
  vector[2 * N] from_below = inv_logit(elevation - tilt);
  vector[2 * N] slack = 1 - from_above - from_below;
  vector[2 * N] v_high = (1 - high_is_loss .* loss_step) .* pow(high_size, rho);
  vector[2 * N] v_low = (1 - low_is_loss .* loss_step) .* pow(low_size, rho);
  vector[2 * N] value
    = (from_above + high_is_loss .* slack) .* v_high + (from_below + (1 - low_is_loss) .* slack) .* v_low;
  vector[N] noise = theta[subject, 5] .* (v_high[highest] - v_low[lowest]);
  append_row(mu, tau) ~ normal(prior_mu, prior_sigma);
  effects ~ population(mu, tau, centred);
  chose_a ~ bernoulli_logit((head(value, N) - tail(value, N)) ./ noise);
}
generated quantities {
  vector[10] reported = append_row(mu, tau);
}
