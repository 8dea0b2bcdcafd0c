select permissions.cedar_put_entities('[{"uid": {"type": "team", "id": "0"}, "parents": [{"type": "team", "id": "1"}]}]');
