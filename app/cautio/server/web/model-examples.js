// Small models that open with one click.

const WEAR = `discount: 0.95
states: sound worn failing
actions: run inspect repair
observations: quiet rattle
start: sound
T: run
0.85 0.15 0
0 0.8 0.2
0 0 1
T: inspect identity
T: repair : * : sound 1
O: run
0.8 0.2
0.6 0.4
0.3 0.7
O: inspect
0.97 0.03
0.2 0.8
0.02 0.98
O: repair uniform
R: run : sound : * : * 10
R: run : worn : * : * 4
R: run : failing : * : * -15
R: inspect : * : * : * 3
R: repair : * : * : * -20
`;

const RESCUE = `agents: 2
discount: 1
states: east west
start: uniform
actions:
search go-east go-west
search go-east go-west
observations:
sign-east sign-west
sign-east sign-west
T: * : uniform
T: search search : identity
O: * : uniform
O: search search : east : 0.64 0.16 0.16 0.04
O: search search : west : 0.04 0.16 0.16 0.64
R: * : * : * : * : -6
R: search search : * : * : * : -1
R: go-east go-east : * : * : * : -30
R: go-west go-west : * : * : * : -30
R: go-east go-east : east : * : * : 20
R: go-west go-west : west : * : * : 20
`;

export const MODELS = {
  "A machine that wears": { text: WEAR, horizon: "" },
  "Two rescuers, no radio": { text: RESCUE, horizon: "4" },
};
