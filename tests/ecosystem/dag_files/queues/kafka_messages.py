def text_of(message):
    return message.value().decode()
