# Start with `potato start config.yaml` in this folder. `groundmill review take` reads the verdicts back.
annotation_task_name: groundmill review
host: 127.0.0.1
port: 8000
require_password: true
user_config:
  allow_all_users: false
authentication:
  user_config_path: logins.jsonl  # one reviewer a line

task_dir: .
data_files: [items.jsonl]
item_properties: {id_key: id, text_key: image}
media_directory: media
output_annotation_dir: verdicts
assignment_strategy: fixed_order

# Potato stores predictions but does not draw them. This does, and adds the keys that answer them.
custom_footer_html: <link rel="stylesheet" href="/media/review.css"><script src="/media/review.js"></script>

annotation_schemes:
  - annotation_type: image_annotation
    name: region
    description: A dashed box is the model's prediction. A solid one is yours.
    source_field: image
    tools: [bbox, landmark]
    labels: [{name: mark, color: "#00c853"}]
    attributes:
      - {name: name, type: text}
      - {name: caption, type: text}

  - annotation_type: grounding_eval
    name: grounding
    description: Skip what you cannot tell. → is the next frame.
    region_type: box
    label: mark
    expressions_field: expressions
    predictions_field: predictions
    verdicts: [all_marked]
