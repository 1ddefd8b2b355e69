prf: 1000
carrier: 9.41e+9
range: {first_m: 1200, step_m: 15}
azimuth_deg: 130
beamwidth_deg: 0.9
start: 2024-03-01T12:00:00Z
masks:
  - {range_m: [5000, 6000]}
